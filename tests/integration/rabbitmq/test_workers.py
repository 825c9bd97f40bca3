"""Real workers fail jobs, and after a replay run exactly those, once, with their retries renewed."""

import subprocess
from collections import Counter

import pytest

from tests.support.ansible import ROOT
from tests.support.waiting import wait_for

PYTHON = ROOT / ".cache/workers/bin/python"


@pytest.mark.parametrize("framework", ["remoulade", "dramatiq", "celery"])
def test_failed_jobs_run_again(vhost, framework, tmp_path):
    assert PYTHON.exists(), "The workers are not installed. Run `make rabbitmq`."
    dead = "work.dlq" if framework == "celery" else "work.XQ"
    queues = {"dead_letters": {dead: "work"}} if framework == "celery" else {"queues": ["work"]}
    if framework == "celery":
        vhost.declare(dead)
    log = tmp_path / "attempts"
    log.touch()
    (tmp_path / "outage").touch()

    def attempts():
        assert worker.poll() is None, "the worker has ended"
        return Counter(log.read_text().splitlines())

    command = [PYTHON, "-I", ROOT / "tests/support/rabbitmq_app.py", framework, vhost.url, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as worker:
        try:
            wait_for(lambda: sum(attempts().values()) == 9 and vhost.depth(dead) == 3)
            queue = vhost.ok("info", samples=1, **queues)["queues"]["work"]
            cause = "ConnectionError: gateway <n> is down" if framework == "dramatiq" else "rejected"
            assert (queue["causes"][0]["cause"], queue["groups"]) == (cause, {"actor_name": {"charge": 3}})

            # The count of replays outlasts a retry.
            once = vhost.ok("replay", match={"args": [1]}, max_replays=1, **queues)
            wait_for(lambda: attempts()["1 failed"] == 4 and vhost.depth(dead) == 3)
            twice = vhost.ok("replay", match={"args": [1]}, max_replays=1, **queues)
            assert (once["replayed"], twice["excluded"]) == (1, {"max_replays": 1})

            (tmp_path / "outage").unlink()
            log.write_text("")
            assert vhost.ok("replay", actor_names=["charge"], **queues, **vhost.managed)["replayed"] == 3
            wait_for(lambda: sum(attempts().values()) >= 4)
            assert attempts() == {"1 done": 1, "3 done": 1, "5 failed": 1, "5 done": 1}
            assert vhost.depths("work", dead) == [0, 0]
        finally:
            worker.kill()
