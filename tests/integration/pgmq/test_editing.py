"""Export, edit, import."""

import json
from functools import partial

import pytest

from tests.integration.pgmq.test_access import grant_as_documented
from tests.support.ansible import finish_module, run_module, start_module
from tests.support.queues import Queue, job
from tests.support.stores import SAMPLES

EXACT = "message::text, headers::text"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "jobs.jsonl"


@pytest.fixture
def export(db, path):
    return partial(run_module, "pgmq_export", dsn=db.dsn, queues=["billing"], dest=path)


@pytest.fixture
def send(db, path):
    return partial(run_module, "pgmq_import", dsn=db.dsn, src=path, run_id="i1")


@pytest.fixture
def start_import(db, path):
    processes = []

    def start_one(**options):
        processes.append(start_module("pgmq_import", dsn=db.dsn, src=path, run_id="i1", lock_timeout=60, **options))
        return processes[-1]

    yield start_one
    for process in processes:
        process.kill()
        process.wait()


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write(path, lines, **how):
    path.write_text("".join(json.dumps(line, **how) + "\n" for line in lines), encoding="utf-8")


def numbered(count):
    return [{"queue": "billing", "message": n} for n in range(count)]


def counts(result):
    return {name: result[name] for name in ("changed", "found", "imported", "excluded", "remaining", "stopped")}


def test_a_deadline_ends_an_export_or_an_import(billing, export, send, trap, path):
    billing.fail_many(3)
    slow = export(rate=0.001, deadline=120)
    assert (slow["exported"], slow["remaining"], slow["stopped"]) == (1, None, "deadline")
    assert [line["msg_id"] for line in lines_of(path)] == [1]
    assert export(rate=0.001, force=True, check=True)["exported"] == 3
    assert export(rate=1000, deadline=120, force=True)["stopped"] is None and len(lines_of(path)) == 3

    trap.on_table(billing.archive)
    blocked = export(deadline=0.1, lock_timeout=3600, force=True)
    assert (blocked["changed"], blocked["remaining"], blocked["stopped"]) == (False, None, "deadline")
    assert len(lines_of(path)) == 3
    blocked = send(originals="replace", deadline=0.1, lock_timeout=3600)
    assert (blocked["failed"], blocked["imported"], blocked["stopped"]) == (False, 0, "deadline")
    trap.release()
    assert send(originals="replace")["imported"] == 3


def test_an_export_selects_as_a_replay_does(db, billing, export, replay, path):
    urgent = Queue(db, "urgent")
    for name in ("dead", "rescued", "waiting", "moved"):
        billing.attempt(job(name))
    billing.attempt(job("later"))
    billing.attempt(job("dead", retries=1), headers={"error": "x"})
    billing.attempt(job("rescued", retries=1), "Success")
    billing.send(job("waiting", retries=1))
    urgent.attempt(job("moved", "urgent", retries=1))
    before, planned = billing.dump(), replay(status=["Failure"], check=True)

    dry = export(status=["Failure"], check=True)
    assert not list(path.parent.iterdir())
    result = export(status=["Failure"])
    assert all(dry[key] == result[key] for key in ("changed", "exported", "excluded")) and result["changed"]
    assert (
        (result["exported"], result["excluded"]) == (planned["replayed"], planned["excluded"]) == (3, {"on_queue": 1})
    )
    assert [(line["queue"], line["msg_id"]) for line in lines_of(path)] == [
        ("billing", 6),
        ("billing", 5),
        ("urgent", 1),
    ]
    assert lines_of(path)[0]["headers"] == {"status": "Failure", "error": "x"}
    assert path.stat().st_mode & 0o777 == 0o600 and billing.dump() == before
    assert not export(status=["Failure"])["changed"]

    limited = export(status=["Failure"], limit=2, force=True)
    assert (limited["exported"], limited["remaining"], limited["stopped"], len(lines_of(path))) == (2, 1, "limit", 2)


def test_an_export_spares_an_edited_file_and_a_killed_one_leaves_none(db, billing, export, path, start, trap):
    billing.fail_many(2)
    path.write_text("my edits")
    for check in (True, False):
        assert "force: true" in export(check=check)["msg"] and path.read_text() == "my edits"
    trap.on_table(billing.live)
    process = start("pgmq_export", dest=path, force=True, lock_timeout=60)
    trap.sprung()
    process.kill()
    process.wait()
    trap.release()
    assert path.read_text() == "my edits" and len(list(path.parent.iterdir())) == 2
    assert export(force=True)["exported"] == 2 and list(path.parent.iterdir()) == [path]
    assert path.stat().st_mode & 0o777 == 0o600
    assert "does not exist" in export(dest=path.parent / "no/file")["msg"]
    assert "not a regular file" in export(dest=path.parent)["msg"]


def test_a_full_disk_leaves_no_file(billing, export, disk):
    billing.fail_many(20_000)
    with open(disk / "filler", "wb", buffering=0) as filler, pytest.raises(OSError, match="No space"):
        while True:
            filler.write(b"x" * 65536)
    assert "Free some space" in export(dest=disk / "jobs.jsonl")["msg"]
    assert [each.name for each in disk.iterdir() if "jobs" in each.name] == []


def test_every_payload_comes_back_exactly(db, export, send, path):
    odd = Queue(db, 'Eu.Mail %s "x\\')
    payloads = ["123456789012345678901234567890.10", "1e-40", "null", None, '"\\\\. \\" \\u0001 \u2028 é😀\\n"', "[{}]"]
    for payload in payloads:
        db.sql("SELECT pgmq.send(%s::text, %s::jsonb, %s::jsonb)", [odd.name, payload, '{"n": 9007199254740993}'])
    sent = odd.column(f"({EXACT})::text")
    odd.work(status=None)
    assert "16 or more digits" in export(queues=[odd.name], force=True)["warnings"][0]
    assert send(originals="keep")["imported"] == 6
    assert odd.column(f"({EXACT})::text") == sent and len(odd.archived()) == 6


def test_the_sample_imports_and_its_run_is_listed(db, billing, send, info):
    urgent = Queue(db, "urgent")
    result = send(src=SAMPLES / "pgmq_export/failed.jsonl", queue="URGENT", originals="keep", delay=60, reason="why")
    assert (result["imported"], result["warnings"], billing.depth()) == (3, [], 0)
    assert urgent.column("message ->> 'queue_name'")[0] == "urgent"
    assert urgent.column("message #>> '{options,retries}'")[0] == "0"
    assert urgent.column("headers") == [{"trace": "a1"}, None, None]
    assert urgent.column("message ->> 'order'")[1] == "12345678901234567890123"
    facts = info()
    [run] = facts["runs"]
    assert (run["kind"], run["queues"], run["counts"]["imported"], run["reason"]) == ("import", ["urgent"], 3, "why")
    assert facts["queues"]["urgent"]["delayed"] == 3


def test_an_import_happens_once_however_the_file_is_saved(db, billing, send, path):
    write(path, numbered(5))
    dry = send(check=True, limit=2)
    assert not db.sql("SELECT FROM pg_namespace WHERE nspname = 'outage_recovery'") and billing.depth() == 0
    assert counts(send(limit=2)) == counts(dry) and (dry["imported"], dry["stopped"]) == (2, "limit")
    write(path, numbered(5), indent=2, sort_keys=True)
    assert counts(send(check=True)) == counts(send(rate=100)) and billing.column("message") == [0, 1, 2, 3, 4]
    again = send()
    assert (again["changed"], again["imported"], again["run_imported"], again["remaining"]) == (False, 0, 5, 0)
    write(path, numbered(6))
    assert "other values for content" in send()["msg"] and billing.depth() == 5


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        ('{"queue": "billing", "message": "secret\\u0000"}', "cannot store"),
        ('{"queue": "billing", "message": 1e999999}', "cannot store"),
        ('{"queue": "biling", "message": "secret"}', "no queue 'biling'"),
        ('{"message": "secret"}', "names no `queue`"),
        ('{"queue": "billing", "message": secret}', "not valid JSON"),
    ],
)
def test_a_bad_line_is_named_before_anything_is_sent(billing, send, path, bad, words):
    write(path, numbered(6))
    path.write_text(path.read_text() + bad + "\n" + path.read_text())
    result = send(batch_size=4)
    assert f"{path}, line 7: " in result["msg"] and words in result["msg"] and "secret" not in result["msg"]
    assert billing.depth() == 0


def test_an_empty_file_leaves_the_run_id_unused(billing, send, path):
    assert "does not exist" in send()["msg"]
    path.touch()
    assert "holds no message" in send()["warnings"][0]
    write(path, numbered(1))
    assert send()["imported"] == 1


def test_killed_and_then_run_by_two_hosts_it_replaces_each_original_once(db, billing, export, start_import, trap):
    db.sql("SELECT pgmq.enable_notify_insert('billing', 0)")
    billing.fail_many(30)
    export()
    trap.on_row(billing.archive, 12)
    killed = start_import(originals="replace", batch_size=5)
    trap.sprung()
    db.sql("SET lock_timeout = '1ms'; SELECT pgmq.delete('billing', pgmq.send('billing', '{}'))")
    killed.kill()
    killed.wait()
    assert billing.queued() + billing.archived() == [f"job-{n}" for n in range(1, 31)] and billing.depth() == 10
    hosts = [start_import(originals="replace", batch_size=size) for size in (3, 4)]
    trap.sprung(3)
    trap.release()
    results = [finish_module(host) for host in hosts]
    assert sum(result["imported"] for result in results) == 20 and [result["excluded"] for result in results] == [
        {},
        {},
    ]
    assert (billing.queued(), billing.archived()) == ([f"job-{n}" for n in range(1, 31)], [])


def test_a_file_that_is_written_to_during_an_import_stops_it(billing, export, start_import, trap, path):
    billing.fail_many(4)
    export()
    trap.on_row(billing.archive, 1)
    process = start_import(originals="replace", batch_size=2)
    trap.sprung()
    path.write_text("{}")
    trap.release()
    result = finish_module(process)
    assert "was written to" in result["msg"] and result["imported"] == billing.depth() == 2


@pytest.mark.parametrize(
    "layout", [("create",), pytest.param(("create_partitioned", "1 day", "7 days"), marks=pytest.mark.partman)]
)
def test_replace_sends_no_job_that_has_moved_on(db, export, send, replay, restore, path, layout):
    billing = Queue(db, "billing", *layout)
    for name in ("fixed", "replayed", "retried", "renamed", "dropped"):
        billing.attempt(job(name, amount=-1))
        billing.attempt(job(name, retries=1, amount=-1))
    export(status=["Failure"])
    lines = lines_of(path)[:4]
    lines[0]["message"]["kwargs"]["amount"] = 1
    lines[3]["message"]["message_id"] = "other"
    replay(message_ids=["replayed"])
    billing.attempt(job("retried", retries=2), "Success")
    archive = billing.dump()[1]
    write(path, [*lines, lines[0]])
    assert "line 5: an earlier line has the same original" in send(originals="replace")["msg"]
    write(path, lines)

    dry, result = send(originals="replace", check=True), send(originals="replace")
    assert counts(dry) == counts(result) and "line 2 (gone), line 3 (newer_attempt)" in result["warnings"][0]
    assert (result["imported"], result["excluded"]) == (1, {"gone": 1, "newer_attempt": 1, "id_changed": 1})
    assert billing.queued() == ["replayed", "fixed"] and billing.column("message -> 'kwargs'")[1] == {"amount": 1}
    assert send(originals="replace", run_id="i2")["imported"] == 0
    assert restore(run_id="i1")["excluded"] == {"replayed": 1}
    assert restore(run_id="i1", include_replayed=True)["restored"] == 1 and billing.dump()[1] == archive
    billing.work()
    replay(status=["Failure"])
    assert billing.queued() == ["renamed", "dropped"]


def test_an_import_reuses_no_id_even_if_it_may_not_read_the_sequence(db, billing, send, path):
    billing.fail_many(5)
    role = f"ops_{db.name}"
    db.sql(f"""ALTER SEQUENCE pgmq.q_billing_msg_id_seq RESTART; CREATE ROLE {role};
        GRANT CREATE ON DATABASE {db.name} TO {role}; GRANT USAGE ON SCHEMA pgmq TO {role};
        GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA pgmq TO {role}""")
    write(path, numbered(2))
    for options in ({"check": True}, {}, {"session_role": role}):
        assert "kinds: [sequence_behind]" in send(**options)["msg"] and billing.depth() == 0
    run_module("pgmq_repair", dsn=db.dsn, queues=["billing"])
    assert send(session_role=role)["imported"] == 2 and min(billing.column("msg_id")) > 5


@pytest.mark.partman
def test_an_import_fills_no_default_partition(db, send, path):
    billing = Queue(db, "billing", "create_partitioned", "100", "100000")
    write(path, numbered(900))
    assert send()["imported"] == 900 and billing.column("message") == list(range(900))
    billing.work()
    assert db.value("SELECT (SELECT count(*) FROM pgmq.q_billing_default) + count(*) FROM pgmq.a_billing_default") == 0


def test_dead_letters_are_corrected_and_replaced(db, billing, export, send, path):
    dead = Queue(db, "billing_dlq")
    for order in range(1, 6):
        headers = {"status": "paid", "error": "bad currency", "x-pgmq-group": str(order)}
        dead.send({"order": order, "currency": "EURO"}, headers)
    db.sql("SELECT pgmq.read('billing_dlq', 300, 1)")
    result = export(queues=["billing_dlq"], source="queue", error_match="bad*")
    assert (result["exported"], result["excluded"]) == (4, {"in_flight": 1})
    fixed = path.with_name("fixed.json")
    write(fixed, [{**line, "message": {**line["message"], "currency": "EUR"}} for line in lines_of(path)], indent=2)
    db.sql("SELECT pgmq.read('billing_dlq', 300, 1); SELECT pgmq.delete('billing_dlq', 3)")
    result = send(src=fixed, queue="billing", originals="replace")
    assert (result["imported"], result["excluded"]) == (2, {"in_flight": 1, "gone": 1})
    assert billing.column("message") == [{"order": order, "currency": "EUR"} for order in (4, 5)]
    assert (billing.column("headers ->> 'status'"), dead.column("msg_id")) == (["paid", "paid"], [1, 2])


def test_an_import_takes_the_place_of_the_originals_that_it_names(billing, export, send, replay, path):
    billing.fail_many(3)
    export(status=["Failure"])
    lines = lines_of(path)
    write(path, [lines[0], {name: value for name, value in lines[1].items() if name != "enqueued_at"}])
    assert "line 2: its original cannot be found" in send()["msg"] and billing.depth() == 0
    write(path, [*lines[:2], {"queue": "billing", "message": job("added")}])
    assert counts(send(check=True)) == counts(send())
    assert (billing.queued(), billing.archived()) == (["job-1", "job-2", "added"], ["job-3"])
    write(path, lines[:2])
    again = send(run_id="i2")
    assert (again["imported"], again["excluded"]) == (0, {"gone": 2}) and "originals: keep" in again["warnings"][1]


def test_an_import_runs_no_success_again_unasked(billing, export, send):
    billing.attempt(job("fine"), "Success")
    billing.attempt(job("dead"))
    export()
    assert (send()["excluded"], billing.queued()) == ({"succeeded": 1}, ["dead"])
    assert (send(run_id="i2", include_successes=True)["imported"], billing.queued()) == (1, ["dead", "fine"])


@pytest.mark.parametrize(("keep_order", "sent"), [(True, []), (False, [2, 3])])
def test_an_import_overtakes_no_original_that_is_in_flight(db, billing, export, send, keep_order, sent):
    dead = Queue(db, "billing_dlq")
    for number in (1, 2, 3):
        dead.send(number)
    export(queues=["billing_dlq"], source="queue")
    db.sql("SELECT pgmq.read_grouped('billing_dlq', 300, 1)")
    options = {"queue": "billing", "batch_size": 2, "keep_order": keep_order}
    assert counts(send(**options, check=True)) == counts(send(**options))
    assert (billing.column("message"), dead.depth()) == (sent, 3 - len(sent))


@pytest.mark.partman
def test_an_import_does_not_outrun_the_retention(db, send, path):
    billing = Queue(db, "billing", "create_partitioned", "100", "200")
    write(path, numbered(450))
    ran = []
    for dummy in range(5):
        result = send(backlog_timeout=0)
        db.sql("SELECT partman.run_maintenance()")
        ran += billing.column("message")
        billing.work()
        assert result["stopped"] == ("backlog" if len(ran) < 450 else None)
    assert ran == list(range(450))


def test_a_repair_an_export_and_an_import_with_only_the_documented_rights(db, billing, export, send):
    billing.fail_many(2)
    role = f"ops_{db.name}"
    db.sql(f"CREATE ROLE {role} LOGIN; ALTER SEQUENCE pgmq.q_billing_msg_id_seq RESTART; DELETE FROM pgmq.meta")
    billing.send(job("reused"))
    dsn = db.dsn_for(role)
    grant_as_documented(db, role, "Look", "Repair")
    assert len(run_module("pgmq_repair", dsn=dsn, all_queues=True)["repaired"]) == export(dsn=dsn)["exported"] == 2
    grant_as_documented(db, role, "Import", "Runs and backups")
    assert send(dsn=dsn, originals="replace")["imported"] == 2
