"""Real applications on the four frameworks that keep their jobs in PostgreSQL. Needs no pytest.

`make table-frameworks` installs them, and TABLE_FRAMEWORKS names another installation. Each application has the queue
`work`. Its job n fails while the table `outage` has a row, and otherwise adds n to the table `ran`. Its commands are
`install`, `enqueue`, `work` (until no job is due), and `retry`, which is the framework's own.
"""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

from ansible_collections.outage.recovery.plugins.module_utils import _jobs_options as records
from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._jobs_connect import connect
from ansible_collections.outage.recovery.plugins.module_utils._queues import operations
from tests.support.ansible import ROOT

HOME = Path(os.environ.get("TABLE_FRAMEWORKS") or ROOT / ".cache/table-frameworks")
APPS = Path(__file__).with_name("table_apps")
TABLES = {
    "oban": "oban_jobs",
    "pg-boss": "pgboss.job",
    "graphile-worker": "graphile_worker._private_jobs",
    "procrastinate": "procrastinate_jobs",
}
FAILED = 6  # The jobs 0 to 5. Those that 3 divides fail with "Card declined", and the others with a time-out.


class App:
    def __init__(self, package, database):
        self.package, self.framework = package, package.removesuffix("-10")
        self.database, self.table = database, TABLES[self.framework]
        self.sql, self.value, self.dsn = database.sql, database.value, database.dsn

    @classmethod
    def after_outage(cls, cluster, framework):
        """A new database, in which the real worker has failed six jobs. The outage is over."""
        return cls(framework, copy_of(_template(cluster, framework)))

    def run(self, *commands):
        """Each is a name, or a name and its argument."""
        if not (HOME / "bin/node").exists():
            raise RuntimeError("The job frameworks are missing. Run `make table-frameworks`.")
        program = ("python", "app.py") if self.framework in ("oban", "procrastinate") else ("node", "app.cjs")
        steps = json.dumps([(one, None) if isinstance(one, str) else one for one in commands])
        done = subprocess.run(
            [HOME / "bin" / program[0], APPS / program[1], self.package, self.dsn, steps],
            env={"NODE_PATH": str(HOME / "node_modules")},
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    def fail(self, *commands):
        self.sql("INSERT INTO outage DEFAULT VALUES")
        self.run(*commands)
        self.sql("DELETE FROM outage")

    def task(self, operation, check=False, **options):
        """What the module jobs_<operation> does, by default on all queues. The result has `msg` if it failed."""
        kind = getattr(records, f"Jobs{operation.title()}")
        record = kind.of({"url": self.dsn, "all_queues": "queues" not in options, **options})
        try:
            return getattr(operations, operation)(connect, record, check)
        except RecoveryError as error:
            return {**error.result, "msg": str(error)}

    def ok(self, operation, **options):
        result = self.task(operation, **options)
        assert "msg" not in result, result
        return result

    def fates(self, receipt):
        with operations.connected(connect, records.JobsInfo.of({"url": self.dsn})) as driver:
            return {name: n for name, n in vars(driver.follow_up(receipt)).items() if n and isinstance(n, int)}

    def queue(self, name="work", **options):
        result = self.ok("info", **options)
        assert result["unknown"] == []
        return result["queues"][name]

    def ran(self):
        return [n for (n,) in self.sql("SELECT n FROM ran ORDER BY n")]

    def rows(self, table=None):
        return [row for (row,) in self.sql(f"SELECT to_jsonb(t) FROM {table or self.table} t ORDER BY id")]


def enqueue(n, **options):
    return "enqueue", {"n": n, **options}


def copy_of(database):
    return database.cluster.create_database(pgmq=False, template=database.name)


@cache
def _template(cluster, framework):
    app = App(framework, cluster.create_database(pgmq=False))
    app.sql("CREATE TABLE outage (); CREATE TABLE ran (n int)")
    app.fail("install", *map(enqueue, range(FAILED)), "work")
    return app.database
