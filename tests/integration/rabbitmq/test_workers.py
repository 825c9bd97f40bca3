"""Real workers fail jobs. After a replay they run exactly those, which retry and die like fresh ones."""

import time

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._survey.broker import read
from tests.support.rabbitmq import on
from tests.support.rabbitmq_workers import App, result_backend
from tests.support.waiting import wait_for

CELERY = {"dead_letters": {"work.dlq": "work"}}
MENDED = {"1 done": 1, "3 done": 1, "5 failed": 1, "5 done": 1}


def fates(vhost, result, **entry):
    """As if the statistics' ten seconds had passed."""
    receipt = {**result["receipt"], "ended": 0}
    (reading,) = read({"url": vhost.url, "receipts": [receipt], **vhost.managed, **entry})
    return {name: count for name, count in vars(reading.follow_up).items() if count}


@pytest.mark.parametrize(
    ("vhost", "framework", "options"),
    [
        ("3", "remoulade", {}),
        ("4", "dramatiq", {}),
        ("3", "celery", {}),
        ("4", "celery", {"type": "quorum", "countdown": 1}),  # Its retries wait in Celery's own delay queues.
    ],
    indirect=["vhost"],
)
def test_failed_jobs_run_again(vhost, framework, options, tmp_path):
    app, dead = App(framework, vhost.url, tmp_path, **options), "work.dlq" if framework == "celery" else "work.XQ"
    queues = CELERY if framework == "celery" else {"queues": ["work"]}
    if framework == "celery":
        vhost.declare(dead)
        vhost.declare("audit")
        vhost.exchange("shop", "topic", ("order.paid", "audit"))
    with app.running():
        app.await_attempts(9)
        wait_for(lambda: vhost.depth(dead) == 3)
        audited = vhost.depth("audit") if framework == "celery" else None
        found = vhost.ok("info", samples=1, **vhost.managed)["queues"]
        cause = "ConnectionError: gateway <n> is down" if framework == "dramatiq" else "rejected"
        assert (set(found) - {"audit"}, found["work"]["groups"]) == ({"work"}, {"actor_name": {"charge": 3}})
        assert found["work"]["causes"][0]["cause"].startswith(cause)

        # It retries and dies as it did at first, and the count of replays outlasts that.
        once = vhost.ok("replay", match={"args": [1]}, max_replays=1, **queues)
        wait_for(lambda: app.attempts["1 failed"] == 4 and vhost.depth(dead) == 3)
        assert fates(vhost, once) == {"failed_again": 1}
        assert vhost.ok("replay", match={"args": [1]}, max_replays=1, **queues)["excluded"] == {"max_replays": 1}

        app.mend()
        result = vhost.ok("replay", actor_names=["charge"], **queues, **vhost.managed)
        assert (app.await_attempts(4), vhost.depths("work", dead)) == (MENDED, [0, 0])
        # Celery acknowledges a task that raises, so nothing shows that it succeeded.
        wait_for(lambda: fates(vhost, result) == {"consumed" if framework == "celery" else "succeeded": 3})
        assert audited is None or vhost.depth("audit") == audited


@on("4")
def test_celery_tasks_that_have_expired_stay_until_they_are_renewed(vhost, tmp_path):
    app = App("celery", vhost.url, tmp_path, expires=0.2)
    vhost.declare("work.dlq")
    app.produce()
    app.mend()
    wait_for(lambda: vhost.depth("work.dlq") == 6)
    with app.running("role=worker"):
        result = vhost.ok("replay", **CELERY)
        assert (result["excluded"], "refresh_timestamp: true" in result["warnings"][0]) == ({"expired": 6}, True)
        vhost.ok("replay", refresh_timestamp=True, **CELERY, **vhost.managed)
        assert app.await_attempts(7) == {**MENDED, "0 done": 1, "2 done": 1, "4 done": 1}


@on("4")
def test_remoulade_jobs_past_their_actors_max_age_do_not_multiply(vhost, tmp_path):
    app, work = App("remoulade", vhost.url, tmp_path, max_age=2500), {"queues": ["work"], **vhost.managed}
    with app.running():
        app.await_attempts(9)
        time.sleep(2.5)
        app.mend()
        for dummy in range(3):
            assert vhost.ok("replay", track=True, **work)["replayed"] == 3
            wait_for(lambda: vhost.depth("work.XQ") == 6)  # Each attempt of a job that is too old is a dead letter.
            assert vhost.ok("info", samples=1, **work)["failed_jobs"] == 3
        vhost.ok("replay", refresh_timestamp=True, **work)
        assert (app.await_attempts(4), vhost.depth("work.XQ")) == (MENDED, 0)


@on("4")
def test_celerys_results_give_the_causes_and_the_evidence(vhost, tmp_path_factory):
    home = tmp_path_factory.mktemp("c")  # A socket's path must be short.
    vhost.declare("work.dlq")
    with result_backend(home) as socket:
        app, results = App("celery", vhost.url, home, results=f"redis+socket://{socket}"), f"unix://{socket}"
        options = {"result_backend": results, "queues": ["work"], **vhost.managed}
        with app.running():
            app.await_attempts(9)
            wait_for(lambda: vhost.depth("work.dlq") == 3)
            causes = vhost.ok("info", samples=1, **options)["queues"]["work"]["causes"]
            ids = {cause["cause"].partition(":")[0]: cause["id"] for cause in causes}
            assert sorted(ids) == ["ConnectionError", "KeyError", "TimeoutError"]
            app.mend()
            result = vhost.ok("replay", cause_ids=[ids["KeyError"]], **options)
            wait_for(lambda: fates(vhost, result, result_backend=results) == {"succeeded": 1})
            assert (app.attempts, vhost.depth("work.dlq")) == ({"3 done": 1}, 2)
