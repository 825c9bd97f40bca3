"""Drive `remoulade_app` on a database with PGMQ and pg_partman. Needs no pytest; run `make remoulade` first."""

import subprocess
from collections import Counter
from pathlib import Path

from tests.support.waiting import wait_for

PYTHON = Path(__file__).resolve().parents[2] / ".cache/remoulade/bin/python"
APP = Path(__file__).with_name("remoulade_app.py")


class Remoulade:
    """The queues `billing` and `urgent`, and as a context manager a worker for them. It starts in an outage."""

    def __init__(self, database):
        if not PYTHON.exists():
            raise RuntimeError("Remoulade is not installed. Run `make remoulade`.")
        self.database = database
        self._command = [PYTHON, "-I", APP, database.dsn]
        self._worker = None
        database.sql("CREATE TABLE executions (job text); CREATE TABLE outage AS SELECT now() AS since")

    def __enter__(self):
        self._worker = subprocess.Popen([*self._command, "work"], stdin=subprocess.DEVNULL)
        return self

    def __exit__(self, *exc_info):
        self._worker.kill()
        self._worker.wait()

    def send(self, fates):
        """`fates` maps a key of `remoulade_app.FATES` to a number of jobs, which are named `<fate>-1` and so on."""
        subprocess.run([*self._command, "send", *(f"{fate}={count}" for fate, count in fates.items())], check=True)

    def end_outage(self):
        self.database.sql("DELETE FROM outage")

    def settle(self):
        """Wait until nothing is on the queues but retries that are a long way off."""

        def idle():
            assert self._worker.poll() is None, "the Remoulade worker has ended"
            soon = "WHERE vt < now() + interval '10 minutes'"
            return not self.database.sql(
                f"SELECT FROM pgmq.q_billing {soon} UNION ALL SELECT FROM pgmq.q_urgent {soon}"
            )

        wait_for(idle, timeout=120)

    def take_executions(self):
        """How often each job has run since the last call."""
        return Counter(job for (job,) in self.database.sql("DELETE FROM executions RETURNING job"))
