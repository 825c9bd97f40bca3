"""`make demo`: stage an outage, recover it with the playbooks, check what arrived, and clean up.

python -m demo [REPORT_DIRECTORY]
"""

from __future__ import annotations

import json
import shlex
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from demo.outage import stage_broker, stage_dead_letters, stage_hosts, stage_queue
from tests.support.ansible import BIN, environment
from tests.support.postgres import Cluster
from tests.support.rabbitmq import VirtualHost
from tests.support.rabbitmq_node import Node
from tests.support.receiver import Receiver
from tests.support.worker import worker

_QUIET = {"ANSIBLE_DISPLAY_OK_HOSTS": "false", "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false", "PYTHONWARNINGS": "ignore"}


def heading(text: str) -> None:
    print(f"\n=== {text}", flush=True)


def play(home: Path, reports: Path, name: str, *options: str, palace: Receiver | None = None) -> None:
    """Run a playbook. `palace` comes back once the playbook says that it is waiting for it."""
    command = ["ansible-playbook", "-i", "inventory.json", f"outage.recovery.{name}", *options]
    print(f"$ {shlex.join(command)}", flush=True)
    with subprocess.Popen(
        [str(BIN / command[0]), *command[1:], "-e", json.dumps({"recovery_report_dir": str(reports)})],
        cwd=home,
        env=environment(**_QUIET, ANSIBLE_HOME=str(home / "ansible"), ANSIBLE_REMOTE_TMP=str(home / "ansible/tmp")),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            if palace and "more for a receiver" in line:
                heading("The palace comes back")
                palace.start()
                palace = None
    if process.returncode:
        raise SystemExit(f"The demo failed: {name} exited with {process.returncode}.")


def count_arrivals(palace: Receiver, inbox: Path, jobs: list[str], orders: list[str], tasks: list[str]) -> None:
    """Counted at the receivers, and not taken from the report."""
    for what, arrivals, expected in (
        ("directories mined", [body["dir"] for body in palace.bodies], 20),
        ("notes delivered", inbox.read_text(encoding="utf-8").split(), 5),
        ("failed jobs run again", jobs, 10),
        ("dead letters processed", orders, 6),
        ("Celery tasks done", tasks, 6),
    ):
        counts = Counter(arrivals)
        print(f"{len(counts):3} of {expected} {what}, {len(arrivals) - len(counts)} twice")
        if list(counts.values()) != [1] * expected:
            raise SystemExit(f"The demo failed: {dict(counts)}")


def main(reports: Path) -> None:
    palace = Receiver()
    with tempfile.TemporaryDirectory(prefix="outage-demo-") as scratch, Cluster() as cluster, Node("3") as node:
        home, database, broker = Path(scratch), cluster.create_database("app"), VirtualHost(node)
        billing, orders = stage_queue(database), stage_dead_letters(database)
        celery = stage_broker(broker, home)
        stage_hosts(home, palace, database, broker)
        broker.disconnect()

        heading("Before: the palace is down, a dispatcher was killed in flight, and jobs have failed")
        play(home, reports, "survey")

        heading("note-2 is in the receiver's inbox, so it did arrive. Say so, and recover")
        resolve = {"host": "web2", "path": str(home / "web2/state"), "ids": ["note-2"], "resolution": "delivered"}
        decided = {"recovery_resolve": [resolve], "recovery_reason": "note-2 is in the inbox", "recovery_verify": "1m"}
        attempts = celery.attempts
        celery.mend()
        try:
            with (
                worker(billing, "Success") as jobs_run,
                worker(orders, None) as orders_run,
                celery.running("role=worker", output=subprocess.DEVNULL),
            ):
                play(home, reports, "recover", "-e", json.dumps(decided), palace=palace)
        finally:
            palace.stop()

        heading("After: the gate finds nothing stuck")
        play(home, reports, "gate")
        heading("Counted at the receivers")
        done = [line for line in (attempts + celery.attempts).elements() if line.endswith("done")]
        count_arrivals(palace, home / "inbox", jobs_run, orders_run, done)
    print(f"\nEvery store is recovered, and the demo has cleaned up. The report:\n{reports / 'recover.html'}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main(Path(sys.argv[1] if sys.argv[1:] else "recovery-reports").absolute())
    except KeyboardInterrupt:
        sys.exit("Interrupted. The demo has cleaned up.")
    except RuntimeError as error:
        sys.exit(str(error))
