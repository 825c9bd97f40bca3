"""The `pgmq` receiver's outcomes."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._delivery.outcome import Outcome
from ansible_collections.outage.recovery.plugins.module_utils._delivery.pgmq import PgmqReceiver
from ansible_collections.outage.recovery.plugins.module_utils._delivery.receiver import OutgoingRequest
from tests.support.ansible import run_module
from tests.support.waiting import free_port

BACKENDS = (
    "SELECT pid FROM pg_stat_activity WHERE application_name = 'outage.recovery' AND datname = current_database()"
)
EMPTY = OutgoingRequest(b"{}", "key")


@pytest.fixture
def sender(db, billing):
    with closing(PgmqReceiver({"dsn": db.dsn, "queue": "Billing"})) as receiver:
        yield receiver


def test_one_message_for_each_parcel_from_many_threads(billing, sender):
    parcels = [OutgoingRequest(f'{{"n": {n}.10, "text": "ü %s"}}'.encode(), str(n)) for n in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert {attempt.outcome for attempt in pool.map(lambda parcel: sender.send(parcel, 60), parcels)} == {
            Outcome.ACCEPTED
        }
    assert sorted(billing.column("message::text")) == sorted(parcel.body.decode() for parcel in parcels)


def test_a_journal_drains_into_a_queue(db, billing, tmp_path):
    (tmp_path / "2026-12-24.jsonl").write_text(json.dumps({"dir": "/a", "wing": "w", "mode": "convos"}) + "\n")
    result = run_module("journal_replay", path=tmp_path, receiver={"type": "pgmq", "queue": "billing", "dsn": db.dsn})
    assert result["succeeded"] == 1 and billing.column("message ->> 'dir'") == ["/a"]


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ({"queue": "nowhere"}, Outcome.MISCONFIGURED),
        ({"login_db": "postgres"}, Outcome.MISCONFIGURED),
        ({"login_db": "nowhere"}, Outcome.MISCONFIGURED),
        ({"session_role": "nobody"}, Outcome.MISCONFIGURED),
        ({"session_role": "pg_monitor"}, Outcome.MISCONFIGURED),
        ({"ssl_mode": "require"}, Outcome.MISCONFIGURED),
        ({"connect_params": {"options": "-c default_transaction_read_only=on"}}, Outcome.NOT_TAKEN),
    ],
)
def test_a_receiver_that_cannot_take_it(db, billing, options, outcome):
    assert PgmqReceiver({"dsn": db.dsn, "queue": "billing", **options}).send(EMPTY, 60).outcome is outcome
    assert billing.depth() == 0


def test_a_server_that_is_down(db):
    attempt = PgmqReceiver({"dsn": db.dsn, "queue": "billing", "login_port": free_port()}).send(EMPTY, 60)
    assert (attempt.outcome, attempt.reached) == (Outcome.NOT_TAKEN, False)


def test_what_jsonb_cannot_hold_is_rejected(sender):
    assert sender.send(OutgoingRequest(b'{"a": "\\u0000"}', "key"), 60).outcome is Outcome.REJECTED
    assert sender.send(EMPTY, 60).outcome is Outcome.ACCEPTED


def test_a_connection_that_went_stale_costs_no_attempt(db, billing, sender):
    sender.send(EMPTY, 60)
    db.sql(f"SELECT pg_terminate_backend(pid, 60000) FROM ({BACKENDS}) ours")
    assert sender.send(EMPTY, 60).outcome is Outcome.ACCEPTED and billing.depth() == 2


def test_a_frozen_server_does_not_hold_the_sender(db, billing, sender):
    sender.send(EMPTY, 60)
    backend = db.value(BACKENDS)
    os.kill(backend, signal.SIGSTOP)
    try:
        assert sender.send(EMPTY, 0.2).outcome is Outcome.NOT_TAKEN
    finally:
        os.kill(backend, signal.SIGCONT)
    assert billing.depth() == 1


def test_a_connection_lost_during_commit_is_unknown(db, sender):
    db.sql("""CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER die AFTER INSERT ON pgmq.q_billing INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION die()""")
    assert sender.send(EMPTY, 60).outcome is Outcome.UNKNOWN


@pytest.mark.parametrize("dropped", [["headers", "last_read_at"], ["last_read_at"], []], ids=["1.4.4", "1.5.1", "1.13"])
def test_an_entry_arrives_as_it_was_enqueued_on_any_table_shape(db, billing, tmp_path, dropped):
    for column in dropped:
        db.sql(f"ALTER TABLE pgmq.q_billing DROP COLUMN {column}")
    (tmp_path / "2026-12-24.jsonl").write_text('{"n": 1.10, "of": {"ts": 1}, "ts": "2026-12-24T03:00:00+00:00"}\n')
    receiver = {"type": "pgmq", "queue": "Billing", "dsn": db.dsn, "drop_fields": ["ts"]}
    assert run_module("journal_replay", path=tmp_path, receiver=receiver)["succeeded"] == 1
    assert db.value("SELECT message::text FROM pgmq.q_billing WHERE vt <= now()") == '{"n": 1.10, "of": {"ts": 1}}'
    assert "headers" in dropped or db.value("SELECT headers ? 'Idempotency-Key' FROM pgmq.q_billing")
