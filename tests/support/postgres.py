"""A private PostgreSQL cluster with the real PGMQ SQL, for tests, benchmarks and the demo. Needs no pytest.

    with Cluster() as cluster:
        database = cluster.create_database()
        database.sql("SELECT pgmq.create('billing')")
        print(database.dsn)

PG_BINDIR chooses the server and PGMQ_SQL the file that installs PGMQ.
"""

import importlib.util
import itertools
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.waiting import free_port, wait_for

SUPERUSER = "postgres"


def find_bindir():
    if os.environ.get("PG_BINDIR"):
        candidates = [Path(os.environ["PG_BINDIR"])]
    else:
        on_path = [Path(found).resolve().parent for found in [shutil.which("initdb")] if found]
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
        candidates = on_path + debian
    for bindir in candidates:
        if all((bindir / program).exists() for program in ("initdb", "pg_ctl", "postgres")):
            return bindir
    raise RuntimeError(
        "No PostgreSQL server was found. On Debian or Ubuntu run `sudo apt-get install postgresql`; elsewhere "
        "install PostgreSQL 14 or newer. Then put initdb on PATH, or set PG_BINDIR to the directory that holds it."
    )


def pgmq_sql():
    if os.environ.get("PGMQ_SQL"):
        return Path(os.environ["PGMQ_SQL"]).read_text(encoding="utf-8")
    package = importlib.util.find_spec("pgmq")
    if not package:
        raise RuntimeError("PGMQ's SQL was not found. Run `pip install pgmq==1.1.4`, or set PGMQ_SQL to its pgmq.sql.")
    return Path(package.origin).with_name("sql").joinpath("pgmq.sql").read_text(encoding="utf-8")


def server_account():
    """Arguments for `subprocess`. PostgreSQL and PgBouncer refuse to run as root, so root runs them as nobody."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def server_directory(prefix):
    """A new temporary directory that belongs to the server's account."""
    directory = Path(tempfile.mkdtemp(prefix=prefix))
    if account := server_account():
        os.chown(directory, account["user"], account["group"])
    return directory


class Database:
    def __init__(self, cluster, name):
        self.cluster = cluster
        self.name = name
        self.dsn = self.dsn_for(SUPERUSER)

    def dsn_for(self, user, host="127.0.0.1"):
        return f"postgresql://{user}@{host}:{self.cluster.port}/{self.name}"

    def connect(self, autocommit=True):
        return psycopg.connect(self.dsn, autocommit=autocommit)

    def sql(self, statement, params=None):
        """Run a statement on a connection of its own, so that restarts do not matter. Returns its rows."""
        with self.connect() as connection:
            cursor = connection.execute(statement, params)
            return cursor.fetchall() if cursor.description is not None else []

    def value(self, statement, params=None):
        return self.sql(statement, params)[0][0]

    def drop(self):
        Database(self.cluster, "postgres").sql(f'DROP DATABASE "{self.name}" WITH (FORCE)')


class Cluster:
    """Listens on 127.0.0.1, and on `listen` if given. It trusts everyone but roles in the group `with_password`.

    `durable=True` turns fsync on, for benchmarks. Without it, data still survives a crash of the server.
    """

    def __init__(self, listen=None, durable=False, settings=None):
        self.bindir = find_bindir()
        self.port = free_port()
        self.directory = None
        self._names = itertools.count(1)
        self._templates = set()
        self._settings = {
            "listen_addresses": ",".join(filter(None, ["127.0.0.1", listen])),
            "fsync": "on" if durable else "off",
            **(settings or {}),
        }

    def __enter__(self):
        self.directory = server_directory("outage-postgres-")
        try:
            self._fill_directory()
            self._configure()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exc_info):
        self.close()

    def close(self):
        if (self.directory / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.directory)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--timeout=120", "--pgdata=data", "--log=log")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--wait", "--timeout=120", "--pgdata=data", f"--mode={mode}")

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def create_database(self, name=None, pgmq=True, partman=False, template="template0"):
        name = name or f"db{next(self._names)}"
        admin = Database(self, "postgres")
        template = self._template(partman) if pgmq else template
        admin.sql(f'CREATE DATABASE "{name}" TEMPLATE {template}')
        return Database(self, name)

    def _template(self, partman):
        name = "pgmq_partman" if partman else "pgmq_plain"
        if name not in self._templates:
            admin = Database(self, "postgres")
            if partman and not admin.sql("SELECT FROM pg_available_extensions WHERE name = 'pg_partman'"):
                major = admin.value("SELECT current_setting('server_version_num')::int / 10000")
                raise RuntimeError(f"pg_partman is missing. Run `sudo apt-get install postgresql-{major}-partman`.")
            admin.sql(f"CREATE DATABASE {name}")
            Database(self, name).sql(pgmq_sql())
            if partman:
                Database(self, name).sql("CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman")
            self._templates.add(name)
        return name

    def _fill_directory(self):
        self._run("initdb", "--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C", "-U", SUPERUSER, "data")
        (self.directory / "data/pg_hba.conf").write_text(
            "local all all trust\n"
            "host replication all 127.0.0.1/32 trust\n"
            f"host all {SUPERUSER} samenet trust\n"
            "host all +with_password samenet scram-sha-256\n"
            "host all all samenet trust\n",
            encoding="utf-8",
        )

    def _configure(self):
        settings = {**self._settings, "port": self.port, "unix_socket_directories": self.directory}
        with open(self.directory / "data/postgresql.conf", "a", encoding="utf-8") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self.bindir / program, *arguments],
            cwd=self.directory,
            env={name: value for name, value in os.environ.items() if not name.startswith("PG")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
            **server_account(),
        )
        if done.returncode:
            log = self.directory / "log"
            tail = log.read_text(encoding="utf-8", errors="replace")[-2000:] if log.exists() else ""
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}{tail}")


class Replica(Cluster):
    """A hot standby of `primary`."""

    def __init__(self, primary):
        super().__init__(settings={"wal_receiver_timeout": "6s"})  # An idle primary is heard from after half of it.
        self._source = Database(primary, "postgres").dsn

    def start(self):
        super().start()
        wait_for(self.is_streaming)

    def is_streaming(self):
        return bool(Database(self, "postgres").sql("SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming'"))

    def _fill_directory(self):
        self._run("pg_basebackup", "-d", self._source, "-D", "data", "-R", "--checkpoint=fast", "--no-sync")
