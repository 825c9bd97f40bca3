"""Selection by job, proved on the archive that a real Remoulade worker leaves."""

import pytest

from tests.support.remoulade_rig import Remoulade

pytestmark = pytest.mark.partman

FATES = ("succeeds", "succeeds-on-retry", "fails", "keeps-retrying", "escalates-and-succeeds", "escalates-and-fails")
FINALLY_FAILED = {f"{fate}-{n}": 1 for fate in ("fails", "escalates-and-fails") for n in (1, 2, 3)}


@pytest.fixture
def app(db):
    with Remoulade(db) as rig:
        yield rig


def stage(app, fates):
    app.send(fates)
    app.settle()
    app.take_executions()


@pytest.mark.parametrize("successes_flushed", [False, True])
def test_exactly_the_jobs_that_finally_failed_run_once(app, replay, flush, info, successes_flushed):
    stage(app, dict.fromkeys(FATES, 3))
    facts = info(status=["Failure"])
    assert sum(queue["archived"] for queue in facts["queues"].values()) == 27
    assert facts["failed_jobs"] == 6
    if successes_flushed:
        assert flush(target="dead-only", status=["Success"])["flushed_archived"] == 15
    app.end_outage()
    result = replay(status=["Failure"], canary=2, run_id="incident")
    assert (result["replayed"], result["excluded"], result["canary"]) == (6, {"on_queue": 3}, "passed")
    app.settle()
    assert app.take_executions() == FINALLY_FAILED
    assert not replay(status=["Failure"])["changed"]
    assert info()["failed_jobs"] == 0


def test_retries_and_a_canary_while_the_outage_lasts(app, replay):
    stage(app, {"fails": 3})
    result = replay(status=["Failure"], canary=1)
    assert result["failed"] and (result["stopped"], result["canary"], result["remaining"]) == ("canary", "failed", 2)
    assert app.take_executions() == {"fails-1": 3}
    replay(status=["Failure"], reset_retries=False)
    app.settle()
    assert app.take_executions() == {"fails-1": 1, "fails-2": 1, "fails-3": 1}


def test_age_limit_and_destination(app, db, replay):
    stage(app, {"fails-and-expires": 1})
    app.end_outage()
    db.sql("UPDATE pgmq.a_billing SET message = message || '{\"message_timestamp\": 1}'")
    replay()
    app.settle()
    assert app.take_executions() == {}
    # The canary passes only if the worker finds the row to write its status on.
    assert replay(refresh_timestamp=True, destination="urgent", canary=1)["canary"] == "passed"
    assert app.take_executions() == {"fails-and-expires-1": 1}
