import pytest

from tests.support.consumers import send_many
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
    assert fleet.run("flush", "--check", **wanted).account == {"found": 2, "flushed": 2}
    assert (billing.dump(), other.dump()) == before

    run = fleet.run("flush", **wanted)
    assert (run.changed, run.account) == (1, {"found": 2, "flushed": 2})
    assert (billing.archived(), billing.queued(), other.dump()) == (["billing-fine"], ["billing-waiting"], before[1])

    (undo,) = run.commands("Undo the flush")
    assert undo in run.output
    assert fleet.paste(undo, "restore").account == {"found": 2, "restored": 2}
    assert (billing.dump(), other.dump()) == before


def test_dead_only_takes_what_the_survey_counts_and_a_found_queue_only_by_its_name(fleet, billing):
    orders, mapped, found = (Queue(billing.database, name) for name in ("orders", "graveyard", "orders_dlq"))
    send_many(orders, 120)
    orders.work(status=None)
    for queue, count in ((orders, 1), (mapped, 80), (found, 5)):
        send_many(queue, count)
    entry = {"dsn": billing.database.dsn, "queues": ["orders"], "dead_letters": {"graveyard": "orders"}}
    fleet.add("web1", databases=[entry])
    before, dead = orders.dump(), mapped.dump()

    run = fleet.run("flush", flush_queues=["orders"], flush_target="dead-only")
    assert run.account == {"found": 85, "flushed": 80, "excluded": 5}
    assert (orders.dump(), mapped.depth(), found.depth()) == (before, 0, 5)
    assert fleet.paste(*run.commands("Undo the flush"), "restore").account == {"found": 80, "restored": 80}
    assert fleet.paste(*run.commands("Flush orders_dlq too"), "flush").account == {"found": 5, "flushed": 5}
    assert (orders.dump(), mapped.dump(), found.depth()) == (before, dead, 0)


def test_an_undo_leaves_what_a_worker_held_until_it_is_asked_for(fleet, billing):
    send_many(billing, 2)
    billing.database.sql("SELECT pgmq.read('billing', 600, 1)")
    fleet.add("web1", databases=[{"dsn": billing.database.dsn, "queues": ["billing"]}])
    (undo,) = fleet.run("flush", flush_queues=["billing"], flush_target="all").commands("Undo the flush")
    first = fleet.paste(undo, "restore")
    assert first.account == {"found": 2, "restored": 1, "excluded": 1} and "include_in_flight" in first.output
    fleet.run("flush", flush_undo=undo.rpartition("=")[2], flush_options={"include_in_flight": True, "max_count": 9})
    assert billing.depth() == 2
