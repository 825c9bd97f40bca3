"""The playbook `recover` is killed, with its modules or without them, on a host with four kinds of store."""

import fcntl
import http.client
import os
import signal
import time
from contextlib import suppress
from itertools import count
from pathlib import Path

from tests.chaos.counter import CountingReceiver
from tests.chaos.journal import CONCURRENCY, stored_items
from tests.chaos.pgmq import FAIL_JOBS, WORK, judge_jobs
from tests.chaos.trial import Trial, Verdict
from tests.support.fleet import Fleet
from tests.support.hookd import Hookd
from tests.support.postgres import Cluster
from tests.support.stores import append, read_ledger

SENDING = "Record decisions, send and replay"
# The tasks in which a kill leaves something half done, each with the seconds after its start that the kill may come.
MOMENTS = [("Pause the stores", 0.8), ("Wait for the receivers", 0.5), ("Release what", 0.8), *[(SENDING, 2.5)] * 5]


class RecoverTrial(Trial):
    share = 0.05  # A kill takes seconds here, most of them Ansible's start.

    def set_up(self):
        self.receivers = {
            "journal": CountingReceiver(self, lambda request: request.body["item"]),
            "ledger": CountingReceiver(self, lambda request: request.body["id"], in_turn=True),
            "route": CountingReceiver(self, lambda request: request.body["item"], in_turn=True),
        }
        options = {name: receiver.options for name, receiver in self.receivers.items()}
        self.hookd = self.stack.enter_context(
            Hookd(self.home, {"once": {"receiver": options["route"], "backoff_max": 0.05}})
        )
        self.database = self.stack.enter_context(Cluster()).create_database()
        self.database.sql("SELECT pgmq.create('work'); CREATE TABLE jobs (id text, failed bool)")
        self.database.sql("CREATE TABLE ran (id text)")
        self.journal, self.ledger = self.home / "journal", self.home / "ledger"
        self.fleet = Fleet(self.home)
        self.fleet.env.update(ANSIBLE_COLLECTIONS_PATH=str(self.collections), PYTHONUNBUFFERED="1")
        self.fleet.add(
            "web1",
            journals=[{"path": str(self.journal), "receiver": options["journal"], "concurrency": CONCURRENCY}],
            ledgers=[
                {"path": str(self.ledger), "receiver": options["ledger"], "probe": self.receivers["ledger"].url},
                {"path": str(self.hookd.state / "once/ledger"), "probe": self.receivers["route"].url},
            ],
            databases=[{"dsn": self.database.dsn, "queues": ["work"], "batch_size": 2}],
            hookd=str(self.hookd.state),
        )
        self.owed = {name: set() for name in self.receivers}
        self.numbers = count()
        self.repeat(self.post, 1)
        self.repeat(lambda own: self.database.sql(WORK), 0.5)

    def post(self, own):
        item = f"hook-{next(self.numbers)}"
        with suppress(OSError, http.client.HTTPException):
            if self.hookd.post("/once", {"item": item}) == 202:
                self.owed["route"].add(item)

    def add_work(self):
        items = [f"item-{next(self.numbers)}" for dummy in range(20)]
        append(self.journal, *({"item": item} for item in items))
        with open(f"{self.ledger}.lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self.ledger.open("a") as rows:
                rows.writelines(f"serve:{item}|queued%7C2026-12-24T03:00:00Z\n" for item in items)
        self.owed["journal"].update(items)
        self.owed["ledger"].update(items)
        self.database.sql(FAIL_JOBS)

    def step(self):
        self.add_work()
        task, seconds = self.random.choice(MOMENTS)
        with self.fleet.start(self.fleet.command("recover", rate=100)) as process:
            _read_until(process, task)
            time.sleep(self.random.uniform(0, seconds))
            self.kill(process)

    def kill(self, process):
        """Alone, the controller leaves its step running, as on a remote host, and that meets the next run."""
        victims = [process.pid]
        if self.random.random() < 0.7:
            victims = _stop_with_descendants(process.pid)
        else:
            self.faults["steps left running"] += 1
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.kills += process.wait() == -signal.SIGKILL

    def finish(self):
        for dummy in range(3):  # A step that was left running can still hold a lock, or a send be in doubt.
            with self.fleet.start(self.fleet.command("recover")) as process:
                output = process.communicate()[0]
            if process.returncode == 0:
                break
        assert process.returncode == 0, output
        assert not list(self.hookd.state.glob("*/held-by.*"))
        self.database.sql(WORK)
        left = {
            "journal": stored_items(self.journal),
            "ledger": {name for name, value in read_ledger(self.ledger).items() if not value.startswith("delivered")},
            "route": stored_items(self.hookd.state / "once/journal"),
        }
        bounds = {"journal": CONCURRENCY * self.kills + self.receivers["journal"].unanswered}
        verdicts = {
            f"recover, {name}": Verdict.of(self.owed[name], receiver.arrivals, left[name], bounds.get(name, 0))
            for name, receiver in self.receivers.items()
        }
        return {**verdicts, "recover, pgmq": judge_jobs(self.database)}


def _read_until(process, task):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if line.startswith("TASK [") and task in line:
            return
    raise AssertionError(f"The task {task!r} never ran:\n{''.join(lines)}")


def _stop_with_descendants(pid):
    """Ansible's workers start sessions of their own. Each process is stopped first, so that it starts no more."""
    try:
        os.kill(pid, signal.SIGSTOP)
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    except (ProcessLookupError, FileNotFoundError):
        return []
    return [pid, *(found for child in children for found in _stop_with_descendants(int(child)))]
