"""The sample is all that was in a broker after version 1.1 was cut off in the second batch of a replay and a flush."""

import json
from collections import Counter

import pytest

from tests.support.ansible import ROOT
from tests.support.rabbitmq import on
from tests.support.waiting import wait_for

pytestmark = on("4")
ONCE_EACH = Counter(range(7))


@pytest.fixture
def upgraded(vhost):
    for queue, messages in json.loads((ROOT / "tests/samples/rabbitmq-1/interrupted.json").read_text()).items():
        vhost.declare(queue, **({"expires": 30 * 86_400_000} if ".run." in queue else {}))
        for message in messages:
            vhost.publish(queue, [bytes.fromhex(message["body"])], delivery_mode=message["delivery_mode"])
        if queue.endswith(".XQ"):  # The batch that was under way had been handed out.
            channel = vhost.connect()
            assert channel.basic_get(queue) and channel.basic_get(queue)
            channel.connection.close()
            wait_for(lambda queue=queue, messages=messages: vhost.depth(queue) == len(messages))
    return vhost


@pytest.mark.parametrize(("run", "replayed"), [({"run_id": "old-replay"}, 7), ({}, 3)])
def test_its_replay_is_finished(upgraded, run, replayed):
    result = upgraded.ok("replay", queues=["work"], **run, **upgraded.managed)
    assert (result["run_replayed"], result["uncertain"], upgraded.tally("work", "work.XQ")) == (replayed, 0, ONCE_EACH)


@pytest.mark.parametrize("resumed", [False, True])
def test_its_flush_is_undone(upgraded, resumed):
    assert upgraded.ok("info", **upgraded.managed)["backups"] == ["old-flush"]
    if resumed:
        upgraded.ok("flush", queues=["mail"], run_id="old-flush", backup=True, **upgraded.managed)
        assert upgraded.depth("mail.XQ") == 0
    assert upgraded.ok("restore", run_id="old-flush")["restored"] == (7 if resumed else 4)
    assert (upgraded.tally("mail.XQ"), upgraded.ok("info", **upgraded.managed)["backups"]) == (ONCE_EACH, [])
