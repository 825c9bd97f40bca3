import pytest

from tests.support.queues import Queue, job


@pytest.mark.oldest_ansible
def test_a_flush_is_explicit_happens_once_and_can_be_undone(fleet, billing):
    other = Queue(billing.database, "other")
    for queue in (billing, other):
        queue.fail_many(2, prefix=queue.name)
        queue.attempt(job(f"{queue.name}-fine"), status="Success")
        queue.send(job(f"{queue.name}-waiting"))
    entry = {"dsn": billing.database.dsn, "queues": ["billing", "other"], "status": ["Failure"]}
    fleet.add("web1", databases=[entry])
    fleet.add("web2", databases=[{**entry, "run_on": "controller"}])
    before = billing.dump(), other.dump()
    wanted = {"flush_queues": ["Billing"], "flush_target": "dead-only"}

    assert "Say what to flush" in fleet.run("flush", status=2, flush_queues=["billing"]).output
    typo = fleet.run("flush", status=2, flush_queues=["billing", "othre"], flush_target="all")
    assert "has the queue 'othre'" in typo.output
    assert fleet.run("flush", "--check", **wanted).account == {"found": 3, "flushed": 3}
    assert (billing.dump(), other.dump()) == before

    run = fleet.run("flush", **wanted)
    assert (run.changed, run.account) == (1, {"found": 3, "flushed": 3})
    assert (billing.archived(), billing.queued(), other.dump()) == ([], ["billing-waiting"], before[1])

    (undo,) = run.commands("Undo the flush")
    assert undo in run.output
    assert fleet.paste(undo, "flush").account == {"found": 3, "restored": 3}
    assert (billing.dump(), other.dump()) == before
