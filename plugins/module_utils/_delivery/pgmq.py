"""The `pgmq` receiver: one message on a queue for each request."""

from __future__ import annotations

import codecs
import json
import math
import re
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from .._postgres.connection import Database, connect, connection_string
from .._postgres.errors import DatabaseError
from .outcome import Attempt, Outcome
from .receiver import OutgoingRequest, Receiver, excerpt
from .webhook import Webhook

# libpq gives no SQLSTATE for a refused login, only words.
_REFUSED_LOGIN = re.compile(
    r"authentication failed|no password supplied|does not exist|no such database|pg_hba\.conf|permission denied|"
    r"not permitted to log in|certificate|does not support SSL|invalid \w+ value|is not valid"
)
_BAD_ENTRY = ("22", "54")  # Data that JSONB cannot hold, or too much of it.
_BAD_SETUP = ("3F", "42", "P0")  # No PGMQ, no such queue or right, a name that PGMQ refuses.
_MESSAGE = "convert_from(%(body)s, 'UTF8')::jsonb"
# The server adds a webhook's body to its envelope, which saves several copies of it in our memory.
_WITH_TEXT = f"({_MESSAGE} || jsonb_build_object('body', convert_from(%(content)s, 'UTF8')))"
_WITH_BYTES = f"({_MESSAGE} || jsonb_build_object('body_base64', replace(encode(%(content)s, 'base64'), chr(10), '')))"
_LARGE_BYTES = 1 << 20
_ONE_LARGE = threading.Lock()  # libpq needs the whole body in memory, so large ones take turns.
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

    def send(self, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        end = time.monotonic() + timeout
        if not (outgoing.webhook and outgoing.webhook.body.size > _LARGE_BYTES):
            return self._send(outgoing, timeout, keep_connection=True)
        if not _ONE_LARGE.acquire(timeout=timeout / 2):
            return Attempt(Outcome.NOT_TAKEN, "another large body is being enqueued", reached=False)
        try:
            return self._send(outgoing, end - time.monotonic(), keep_connection=False)  # Its buffer never shrinks.
        finally:
            _ONE_LARGE.release()

    def _send(self, outgoing: OutgoingRequest, timeout: float, keep_connection: bool) -> Attempt:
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
            attempt = self._enqueue(database, outgoing, max(0.001, end - time.monotonic()))
            went_stale = reused and database.closed and attempt.outcome is Outcome.NOT_TAKEN
            if keep_connection and attempt.outcome in (Outcome.ACCEPTED, Outcome.REJECTED):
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

    def _statement(self, database: Database, message: str) -> str:
        """The server drops the fields, so that numbers keep every digit."""
        message = f"{message} - %(dropped)s::text[]" if self._options.get("drop_fields") else message
        old = database.rows(_TABLE_WITHOUT_HEADERS, {"queue": self._options["queue"]})
        if old:  # A queue of PGMQ 1.4 has no place for the key. This is the row that its `send` makes.
            return f"INSERT INTO {old[0][0].replace('%', '%%')} (vt, message) VALUES (clock_timestamp(), {message})"
        return f"SELECT pgmq.send(%(queue)s::text, {message}, jsonb_build_object('Idempotency-Key', %(key)s::text))"

    def _enqueue(self, database: Database, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        sending = committing = False
        message, values = _envelope(outgoing.webhook) if outgoing.webhook else (_MESSAGE, {"body": outgoing.body})
        try:
            with database.cut_off_after(timeout), database.transaction(write=True):
                database.execute(f"SET LOCAL statement_timeout = {math.ceil(timeout * 1000)}")
                statement = self._statement(database, message)
                sending = True
                given = {"queue": self._options["queue"], "dropped": self._options.get("drop_fields")}
                database.execute(statement, {**given, **values, "key": outgoing.key})
                committing = True
        except DatabaseError as error:
            detail, kind = excerpt(error.reason), error.sqlstate[:2]
            cause = f"SQLSTATE {error.sqlstate}" if error.sqlstate else "connection lost"
            if committing and database.closed:
                return Attempt(Outcome.UNKNOWN, "connection lost during commit", detail)
            if sending and kind in _BAD_ENTRY:
                return Attempt(Outcome.REJECTED, cause, detail)
            if sending and (kind == "23" or error.sqlstate == "P0001"):
                # A constraint or a trigger. It may object to this message or to all, and waiting mends neither.
                return Attempt(Outcome.MISCONFIGURED, cause, detail)
            if kind in _BAD_SETUP or kind in _BAD_ENTRY:  # Before the entry is sent, only session_role can be bad.
                return Attempt(Outcome.MISCONFIGURED, cause, detail, reached=False)
            return Attempt(Outcome.NOT_TAKEN, cause, detail, reached=False)
        return Attempt(Outcome.ACCEPTED, "enqueued", code=0)


def _envelope(webhook: Webhook) -> tuple[str, Mapping[str, object]]:
    """The message as SQL, and its values. JSONB holds only UTF-8 without NUL, so any other body goes as base64."""
    content, decoder, is_text = bytearray(), codecs.getincrementaldecoder("utf-8")(), True
    for chunk in webhook.body.chunks():
        content += chunk
        try:
            is_text = is_text and "\0" not in decoder.decode(chunk, final=len(content) >= webhook.body.size)
        except UnicodeDecodeError:
            is_text = False
    about = {"id": webhook.id, "received": webhook.received, "method": webhook.method, "query": webhook.query}
    rest = json.dumps({**about, "path": webhook.path, "headers": webhook.header_texts()}).encode()
    return _WITH_TEXT if is_text else _WITH_BYTES, {"body": rest, "content": content}
