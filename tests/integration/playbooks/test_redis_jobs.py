"""Jobs on Redis in the playbooks."""

from tests.contract.rig import Job, jobs
from tests.support.redis_jobs import BullmqJobs, RqJobs, SidekiqJobs


def test_from_the_gate_to_a_replay_by_cause_and_a_flush_that_is_undone(fleet, redis_server):
    stores = [kind(redis_server.client) for kind in (SidekiqJobs, BullmqJobs)]
    for store in stores:
        store.declare("work")
        store.add_failed([*jobs(2), Job(2, error="No such user 7")])
    for host in ("app1", "app2"):
        fleet.add(host, brokers=[{"url": redis_server.url, "stalled_after": "unlimited"}])

    gate = fleet.run("gate", status=2)
    assert (len(gate.report["brokers"]), gate.cause("Timeout")["count"]) == (1, 4)
    assert "failed jobs: 3 in 'bullmq:work', 3 in 'sidekiq:work'" in gate.output
    assert "No such user &lt;n&gt;" in gate.html

    recover = fleet.paste(*gate.cause("Timeout")["replays"][0]["commands"])
    assert (recover.account, recover.report["totals"]["follow_up"]["waiting"]) == ({"found": 4, "delivered": 4}, 4)
    assert [sorted(store.work("work", succeeds=True)) for store in stores] == [[0, 1], [0, 1]]

    fleet.add("app1", brokers=[])
    fleet.add("app2", brokers=[])
    vague = fleet.run("flush", status=2, redis_url=redis_server.url, flush_queues="work", flush_target="dead-only")
    assert "Give its full name: 'bullmq:work', 'sidekiq:work'. Nothing was changed." in vague.output
    flush = fleet.run("flush", redis_url=redis_server.url, cause=gate.cause("No such user")["id"])
    assert (flush.account, [store.failed("work") for store in stores]) == ({"found": 2, "flushed": 2}, [[], []])
    fleet.paste(*flush.commands("Undo the flush"), report="restore")
    assert [store.failed("work") for store in stores] == [[2], [2]]


def test_a_replay_of_several_causes_goes_on_once_one_of_them_is_done(fleet, redis_server):
    store = BullmqJobs(redis_server.client)
    store.declare("work")
    store.add_failed([Job(0, error="No such user 7", failed_ago=9000), Job(1), Job(2)])
    fleet.add("app1", brokers=[{"url": redis_server.url, "stalled_after": "unlimited"}])
    survey = fleet.run("survey")
    done, rest = (survey.cause(text)["id"] for text in ("No such user", "Timeout"))
    fleet.run("recover", cause=done)

    refused = fleet.run("recover", cause=done, status=2)
    assert f"Nothing was changed. The causes are: {rest} (" in refused.output
    resumed = fleet.run("recover", cause=f"{done},{rest}")
    assert resumed.account == {"found": 2, "delivered": 2}
    assert f"recovery_cause has {done}, which is no cause on these stores" in resumed.unwrapped


def test_a_flush_gives_the_full_names_of_a_queue_that_has_a_colon_in_its_own(fleet, redis_server):
    for kind in (SidekiqJobs, RqJobs):
        kind(redis_server.client).declare("mail:high")
    fleet.add("app1", brokers=[{"url": redis_server.url}])

    vague = fleet.run("flush", status=2, flush_queues="mail:high", flush_target="all")

    assert "Give its full name: 'rq:mail:high', 'sidekiq:mail:high'." in vague.unwrapped
