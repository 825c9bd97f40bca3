"""Stage an outage on three hosts that are directories of this machine."""

from __future__ import annotations

import json
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from tests.support.postgres import Database
from tests.support.queues import Queue, job
from tests.support.rabbitmq import VirtualHost
from tests.support.rabbitmq_workers import App
from tests.support.receiver import Receiver
from tests.support.stores import append, write_ledger
from tests.support.waiting import wait_for

# Notes are not idempotent. This receiver appends each id to a file, where a person can look for it.
_ON_NOTE = 'inbox=$1; shift; printf "%s\\n" "$@" >> "$inbox"'


def _ago(minutes: int) -> datetime:
    return datetime.now(timezone.utc) - timedelta(minutes=minutes)


def _stage_journal(journal: Path, host: str, hooks: int, targets: int) -> None:
    """Hooks that could not reach the palace. Many ask for the same directory to be mined."""
    for number in range(hooks):
        ts = _ago(180 - number).isoformat()
        entry = {"dir": f"/srv/{host}/project-{number % targets}", "wing": "atlas", "mode": "convos", "ts": ts}
        append(journal, entry, name=f"{ts[:10]}.jsonl")


def _stage_ledger(ledger: Path, inbox: Path) -> None:
    """The dispatcher was killed after note-2 had arrived, and before it could record that."""
    stamp = f"{_ago(95):%Y-%m-%dT%H:%M:%SZ}"
    records = {"note-1": f"delivered|{stamp}|rc=0|redelivered=0", "note-2": f"dispatching|{stamp}|attempt=1"}
    write_ledger(ledger, {**records, **{f"note-{number}": f"queued|{stamp}" for number in (3, 4, 5)}})
    inbox.write_text("note-1\nnote-2\n", encoding="utf-8")


def stage_queue(database: Database) -> Queue:
    """Ten jobs failed three times each. Five more failed once and then succeeded, and must not run again."""
    billing = Queue(database, "billing")
    for number in range(10):
        for retries in range(3):
            billing.attempt(job(f"failed-{number}", retries=retries), ago=f"{150 - retries} minutes")
    for number in range(5):
        billing.attempt(job(f"recovered-{number}"), ago="20 minutes")
        billing.attempt(job(f"recovered-{number}", retries=1), status="Success", ago="19 minutes")
    return billing


def stage_dead_letters(database: Database) -> Queue:
    """A queue without Remoulade. Its consumer archived three orders that went well, and set six aside."""
    orders, dead = Queue(database, "orders"), Queue(database, "orders_dlq")
    for number in range(3):
        orders.attempt({"message_id": f"shipped-{number}"}, status=None)
    for number in range(6):
        error = (
            f"connection to the warehouse timed out after {30 + number} s"
            if number % 3
            else f"order {number} is locked"
        )
        dead.send({"message_id": f"order-{number}"}, headers={"error": error})
    return orders


def stage_broker(broker: VirtualHost, home: Path) -> App:
    """A Celery worker takes orders from a topic exchange. Three of six die while its gateway is down."""
    broker.declare("work.dlq")
    (home / "celery").mkdir()
    app = App("celery", broker.url, home / "celery", python=Path(sys.executable))
    with app.running(output=subprocess.DEVNULL):
        app.await_attempts(9)
        wait_for(lambda: broker.depth("work.dlq") == 3)
    return app


def stage_hosts(home: Path, palace: Receiver, database: Database, broker: VirtualHost) -> None:
    """Writes `inventory.json`. web2 has the ledger, and its notes arrive in `inbox`."""
    hosts: dict[str, dict[str, Any]] = {}
    for host, hooks, targets in (("web1", 12, 4), ("web2", 30, 9), ("web3", 7, 7)):
        journal = home / host / "pending"
        journal.parent.mkdir()
        _stage_journal(journal, host, hooks, targets)
        hosts[host] = {"recovery_journals": [{"path": str(journal), "receiver": {"type": "palace", "url": palace.url}}]}
    ledger, inbox = home / "web2/state", home / "inbox"
    _stage_ledger(ledger, inbox)
    on_note = {"type": "command", "argv": ["/bin/sh", "-c", _ON_NOTE, "on-note", str(inbox)]}
    hosts["web2"]["recovery_ledgers"] = [{"path": str(ledger), "receiver": on_note}]
    common = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "recovery_databases": [
            {"dsn": database.dsn, "queues": ["billing", "orders"], "dead_letters": {"orders_dlq": "orders"}}
        ],
        "recovery_brokers": [{"url": broker.url, "dead_letters": {"work.dlq": "work"}, **broker.managed}],
    }
    (home / "inventory.json").write_text(json.dumps({"all": {"hosts": hosts, "vars": common}}), encoding="utf-8")
