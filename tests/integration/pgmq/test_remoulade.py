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


def test_side_effects_unknown_actors_and_groups(app, replay, info):
    fates = ("pipes-on-error", "actor-pipes-on-error", "cancels-on-error", "fails-in-pipeline", "fails-in-group")
    stage(app, dict.fromkeys(fates, 1))
    stage(app, {"unknown-actor": 1})
    app.end_outage()
    seen = info(status=["Failure"])
    assert (seen["unknown_outcome"], seen["replayable"], seen["excluded"]) == (1, 2, {"side_effects": 2})
    result = replay(status=["Failure"])
    assert (result["replayed"], result["excluded"]) == (2, {"side_effects": 2})
    assert any("1 of the 2 selected jobs are members" in warning for warning in result["warnings"])
    app.settle()
    ran = app.take_executions()
    assert [ran[name] for name in ("fails-in-pipeline-1", "after-fails-in-pipeline-1", "fails-in-group-1")] == [1, 1, 1]
    assert not any("on-error" in name for name in ran)
    # The retry of the job that cancels on error was itself cancelled.
    assert replay(status=["Canceled"])["excluded"] == {"side_effects": 1}
    assert replay(status=["Failure", "Canceled"], include_side_effects=True)["replayed"] == 3
    app.settle()
    twice = {f"{step}{fate}-1": 1 for step in ("", "after-") for fate in fates[:2]}
    assert app.take_executions() == twice
    assert replay(status=["unknown_outcome"])["replayed"] == 1


def test_the_manuals_middleware_gives_causes_and_retries_keep_the_count(app, replay, info):
    stage(app, {"fails": 1, "escalates-and-fails": 1})
    [cause] = info(status=["Failure"])["causes"]
    assert (cause["cause"], cause["count"]) == ("ConnectionError: the payment provider is down", 2)
    for expected in ((2, {}), (2, {}), (0, {"max_replays": 2})):
        result = replay(queues=["billing", "urgent"], status=["Failure"], error_match=cause["cause"], max_replays=2)
        assert (result["replayed"], result["excluded"]) == expected
        app.settle()
