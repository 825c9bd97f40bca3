"""The `pgmq` receiver: one message on a queue for each parcel."""

from __future__ import annotations

import math
import re
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from .._postgres.connection import Database, connect, connection_string
from .._postgres.errors import DatabaseError
from .outcome import Attempt, Outcome
from .receiver import Parcel, Receiver, excerpt

# libpq gives no SQLSTATE for a refused login, only words.
_REFUSED_LOGIN = re.compile(
    r"authentication failed|no password supplied|does not exist|no such database|pg_hba\.conf|permission denied|"
    r"not permitted to log in|certificate|does not support SSL|invalid \w+ value|is not valid"
)
_BAD_ENTRY = ("22", "54")  # Data that JSONB cannot hold, or too much of it.
_BAD_SETUP = ("3F", "42", "P0")  # No PGMQ, no such queue or right, a name that PGMQ refuses.
_MESSAGE = "convert_from(%(body)s, 'UTF8')::jsonb"
_TABLE_WITHOUT_HEADERS = """
    SELECT queue::text FROM to_regclass(format('pgmq.%%I', 'q_' || lower(%(queue)s::text))) queue
    WHERE queue IS NOT NULL AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = queue AND attname = 'headers')
"""


class PgmqReceiver(Receiver):
    """Each send is a transaction of its own, so only a failure during COMMIT leaves the outcome unknown."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        connection_string(options)  # A missing psycopg or a bad dsn fails the run before anything is attempted.
        self._options = options
        self._idle: deque[Database] = deque()

    def send(self, parcel: Parcel, timeout: float) -> Attempt:
        end = time.monotonic() + timeout
        while True:
            try:
                database, reused = self._idle.pop(), True
            except IndexError:
                try:
                    database, reused = connect(self._options, connect_timeout=timeout), False
                except DatabaseError as error:
                    if _REFUSED_LOGIN.search(error.reason):
                        return Attempt(Outcome.MISCONFIGURED, "login refused", excerpt(error.reason), reached=False)
                    return Attempt(Outcome.NOT_TAKEN, "cannot connect", excerpt(error.reason), reached=False)
            attempt = self._enqueue(database, parcel, max(0.001, end - time.monotonic()))
            went_stale = reused and database.closed and attempt.outcome is Outcome.NOT_TAKEN
            if attempt.outcome in (Outcome.ACCEPTED, Outcome.REJECTED):
                self._idle.append(database)
            else:
                database.close()  # After a failover, a new connection finds the new primary.
            if not went_stale or time.monotonic() >= end:
                return attempt

    def examine(self, timeout: float) -> Attempt | None:
        try:
            connect(self._options, connect_timeout=timeout).close()
        except DatabaseError as error:
            return Attempt(Outcome.NOT_TAKEN, error.reason, reached=False)
        return None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _statement(self, database: Database) -> str:
        """The server drops the fields, so that numbers keep every digit."""
        message = f"{_MESSAGE} - %(dropped)s::text[]" if self._options.get("drop_fields") else _MESSAGE
        old = database.rows(_TABLE_WITHOUT_HEADERS, {"queue": self._options["queue"]})
        if old:  # A queue of PGMQ 1.4 has no place for the key. This is the row that its `send` makes.
            return f"INSERT INTO {old[0][0].replace('%', '%%')} (vt, message) VALUES (clock_timestamp(), {message})"
        return f"SELECT pgmq.send(%(queue)s::text, {message}, jsonb_build_object('Idempotency-Key', %(key)s::text))"

    def _enqueue(self, database: Database, parcel: Parcel, timeout: float) -> Attempt:
        sending = committing = False
        try:
            with database.cut_off_after(timeout), database.transaction(write=True):
                database.execute(f"SET LOCAL statement_timeout = {math.ceil(timeout * 1000)}")
                statement = self._statement(database)
                sending = True
                given = {"queue": self._options["queue"], "dropped": self._options.get("drop_fields")}
                database.execute(statement, {**given, "body": parcel.body, "key": parcel.key})
                committing = True
        except DatabaseError as error:
            detail, kind = excerpt(error.reason), error.sqlstate[:2]
            cause = f"SQLSTATE {error.sqlstate}" if error.sqlstate else "connection lost"
            if committing and database.closed:
                return Attempt(Outcome.UNKNOWN, "connection lost during commit", detail)
            if sending and kind in _BAD_ENTRY:
                return Attempt(Outcome.REJECTED, cause, detail)
            if kind in _BAD_SETUP or kind in _BAD_ENTRY:  # Before the entry is sent, only session_role can be bad.
                return Attempt(Outcome.MISCONFIGURED, cause, detail, reached=False)
            return Attempt(Outcome.NOT_TAKEN, cause, detail, reached=False)
        return Attempt(Outcome.ACCEPTED, "enqueued", code=0)
