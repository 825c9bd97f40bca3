from functools import partial

import pytest

from tests.support.ansible import run_module, start_module
from tests.support.queues import Queue
from tests.support.waiting import wait_for


@pytest.fixture
def db(cluster, request):
    database = cluster.create_database(partman=bool(request.node.get_closest_marker("partman")))
    yield database
    database.drop()


@pytest.fixture
def billing(db):
    return Queue(db, "billing")


@pytest.fixture
def replay(db):
    return partial(run_module, "pgmq_replay", dsn=db.dsn, queues=["billing"])


@pytest.fixture
def flush(db):
    return partial(run_module, "pgmq_flush", dsn=db.dsn, queues=["billing"])


@pytest.fixture
def info(db):
    return partial(run_module, "pgmq_info", dsn=db.dsn)


@pytest.fixture
def restore(db):
    return partial(run_module, "pgmq_restore", dsn=db.dsn)


@pytest.fixture
def start(db):
    """Start a module on the queue `billing`. What a failed test leaves running is killed."""
    processes = []

    def start_one(name, **options):
        defaults = {"dsn": db.dsn} if name == "pgmq_restore" else {"dsn": db.dsn, "queues": ["billing"]}
        processes.append(start_module(name, **{**defaults, **options}))
        return processes[-1]

    yield start_one
    for process in processes:
        process.kill()
        process.communicate()


class Trap:
    """Holds a lock, so that a module stops at a known point in the middle of a transaction."""

    def __init__(self, database):
        self._database = database
        self._connection = database.connect(autocommit=False)

    def on_row(self, table, msg_id):
        assert self._connection.execute(f"SELECT FROM {table} WHERE msg_id = %s FOR UPDATE", [msg_id]).rowcount == 1

    def on_table(self, table):
        self._connection.execute(f"LOCK TABLE {table}", [])

    def sprung(self, modules=1):
        """Wait until that many modules wait for a lock, and return their backends' pids."""
        waiting = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
            AND application_name = 'outage.recovery' AND wait_event_type = 'Lock'"""
        wait_for(lambda: len(self._database.sql(waiting)) >= modules)
        return [pid for (pid,) in self._database.sql(waiting)]

    def release(self):
        self._connection.close()


@pytest.fixture
def trap(db):
    lock = Trap(db)
    yield lock
    lock.release()
