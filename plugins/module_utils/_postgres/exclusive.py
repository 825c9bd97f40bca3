"""Runs on one database write one at a time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .connection import Database

# Part of the stored format: releases that work on one database at once must take the same lock.
LOCK = int.from_bytes(b"outage.r", "big")
_LOCK_WAIT = 120.0  # Longer than the server lets a frozen client keep the lock.


@contextmanager
def exclusive_transaction(database: Database) -> Iterator[None]:
    """A writing transaction, one at a time among all runs on this database. Producers and workers do not notice.

    That is what lets a batch see all that other runs did before it, and keeps runs from deadlocking.
    """
    with database.transaction(write=True):
        database.set_lock_timeout(max(_LOCK_WAIT, database.lock_timeout))
        # PGMQ's notify trigger locks a row that producers need too. Deferred, it holds it only during the commit.
        database.execute(f"SELECT pg_advisory_xact_lock({LOCK}); SET CONSTRAINTS ALL DEFERRED")
        database.set_lock_timeout(database.lock_timeout)
        yield
