"""What format 1 has stored still opens. The sample is the commands that make its database."""

import json

from ansible_collections.outage.recovery.plugins.module_utils._survey.redis import read
from tests.contract.rig import pick
from tests.support.ansible import ROOT
from tests.support.redis_jobs import FRAMEWORKS


def load_sample(client):
    sample = json.loads((ROOT / "tests/samples/redis-jobs-1/database.json").read_text(encoding="utf-8"))
    for name, *arguments in sample["commands"]:
        client.execute_command(name, *(one.encode("utf-8", "surrogateescape") for one in arguments))
    return sample["receipt"]


def test_its_run_goes_on_and_its_backup_is_restored(redis_server, task):
    receipt = load_sample(redis_server.client)
    assert (task.fates(receipt).waiting, task("info")["backups"]) == (1, ["flush-1"])
    assert pick(task("replay", run_id="replay-1"), "replayed", "run_replayed") == (1, 2)
    assert task("restore", run_id="flush-1", search="Timeout")["restored"] == 4
    for kind in FRAMEWORKS.values():
        assert kind(redis_server.client).failed_calls("work") == [(0, {"tenant": "acme"})]
    assert not redis_server.client.keys("outage.recovery:[bc]*")


def test_a_later_format_is_refused(redis_server, task):
    load_sample(redis_server.client)
    key = "outage.recovery:run:flush-1"
    redis_server.client.hset(
        key, "record", redis_server.client.hget(key, "record").replace(b'"format": 1', b'"format": 2')
    )
    assert "later version" in task.error("restore", run_id="flush-1")
    assert len(read({"url": redis_server.url})[0].decisions) == 1


def test_the_survey_lists_the_latest_runs(redis_server, task):
    load_sample(redis_server.client)
    redis_server.client.zadd("outage.recovery:runs", {f"evicted-{n}": n for n in range(30)})
    task("flush", run_id="mine", operator="bob", reason="junk")
    (reading,) = read({"url": redis_server.url})
    assert sorted((one.who, one.why, one.what, one.ids) for one in reading.decisions) == [
        ("ann@ops", "sample", "flush", ["flush-1"]),
        ("ann@ops", "sample", "replay", ["replay-1"]),
        ("bob", "junk", "flush", ["mine"]),
    ]
    assert redis_server.client.zcard("outage.recovery:runs") == 20


def test_the_list_of_an_old_replay_is_deleted_and_its_run_stays_done(redis_server, task):
    receipt = load_sample(redis_server.client)
    redis_server.client.zadd("outage.recovery:replays", {"replay-1": 1})
    task("replay")
    assert (task.fates(receipt).unknown, task("replay", run_id="replay-1")["run_replayed"]) == (1, 1)
