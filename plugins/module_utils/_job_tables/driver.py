"""The job tables of a PostgreSQL database as a driver of the queue engine."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Mapping
from types import MappingProxyType
from typing import Any

from .._common.errors import RecoveryError
from .._jobs_options import IN_POSTGRESQL, JobServer, JobsExport, JobsFlush, JobsInfo, JobsReplay, JobsRestore
from .._postgres.connection import Database, connect, connection_string
from .._postgres.standby import why_not_current
from .._queues.census import Census, SurveyRequest
from .._queues.export import Exported
from .._queues.runs.follow_up import Fates
from .._queues.runs.transfer import Transfer
from . import storage
from .census import take_census
from .failures import Failures, Scope
from .follow_up import Receipt, follow_up
from .moving.flush import Flush
from .moving.replay import Replay
from .moving.restore import Restore
from .moving.selection import Selection
from .moving.transfer import Session, until_deadline
from .tables import find_tables

_LOCK_SECONDS = 5.0


class JobTablesDriver:
    unsupported: Mapping[str, str] = MappingProxyType(
        {
            "dead_letters": "failed jobs stay in their own table, and pg-boss's dead-letter queues are found",
            "destination": "a framework's retry leaves a job in its queue",
            "unwrap": "a job table puts no wrapper around a payload",
            "header_patch": "a job in a table has no headers. `patch` changes its arguments",
            "reset_retries": "each framework's own retry decides how many attempts a job gets",
            "prefix": "it is for Redis. In PostgreSQL, give `schema`",
        }
    )

    def __init__(self, server: JobServer, seconds_left: Callable[[], float], full_names: bool = False) -> None:
        """With `full_names`, a census gives each queue's framework before its name, also where no other has it."""
        if server.framework not in (None, *IN_POSTGRESQL):
            raise RecoveryError(f"{server.framework} keeps its jobs in Redis, and `url` does not start with redis://.")
        self._server, self._seconds_left, self._full_names = server, seconds_left, full_names
        self._database = _connect(server)
        try:
            self._found = find_tables(self._database, server.framework, server.schema)
        except RecoveryError:
            self._database.close()
            raise
        self._selection = Selection()

    def close(self) -> None:
        self._selection.close()
        self._database.close()

    def census(self, options: JobsInfo, look: SurveyRequest) -> Census:
        if self.why_empty:
            return Census(unknown=[self.why_empty])
        self._require_current()
        return take_census(self._database, self._found, options, look, self._full_names)

    def failures(self, options: JobsExport) -> Generator[Exported, None, None]:
        database, tables = self._database, self._session().found.all_readable()
        self._require_current()
        for table in tables:
            with until_deadline(database, self._seconds_left()), database.transaction(snapshot=True):
                scope = Scope(options.queues, counts_replays=storage.is_readable(database))
                with Failures(database, table, scope).read() as found:
                    yield from (Exported(one.job, one.queue, str(table)) for one in found)

    def replay(self, options: JobsReplay, check_mode: bool) -> Transfer:
        return Replay(self._session(), options, check_mode)

    def flush(self, options: JobsFlush, check_mode: bool) -> Transfer:
        return Flush(self._session(), options, check_mode)

    def restore(self, options: JobsRestore, check_mode: bool) -> Transfer:
        return Restore(Session(self._database, self._found, self._selection, self._seconds_left), options, check_mode)

    def follow_up(self, receipt: Mapping[str, Any]) -> Fates:
        self._require_current()
        return follow_up(self._database, self._found, Receipt(**receipt))

    @property
    def why_empty(self) -> str | None:
        """None if there is a job table."""
        if self._found.tables or self._found.unreadable:
            return None
        server = self._server
        where = f" in the schema {server.schema!r}" if server.schema else ""
        names = server.framework or ", ".join(IN_POSTGRESQL)
        return f"{self._database.where} has no job table of {names}{where}. Check that it is the right database."

    def _session(self) -> Session:
        if self.why_empty:
            raise RecoveryError(self.why_empty)
        return Session(self._database, self._found, self._selection, self._seconds_left)

    def _require_current(self) -> None:
        if reason := why_not_current(self._database):
            raise RecoveryError(
                f"{self._database.where} is a standby that may lack recent failures, as {reason}. Ask the primary."
            )


def connection_options(server: JobServer) -> dict[str, str | None]:
    """In the words of `_postgres`."""
    return {
        "dsn": server.url,
        **{name: getattr(server, name) for name in ("login_user", "login_password", "ca_cert", "session_role")},
        "ssl_cert": server.client_cert,
        "ssl_key": server.client_key,
    }


def _connect(server: JobServer) -> Database:
    options = connection_options(server)
    has_own_timeout = "connect_timeout" in connection_string(options) or "PGCONNECT_TIMEOUT" in os.environ
    return connect(options, min(_LOCK_SECONDS, server.timeout), None if has_own_timeout else server.timeout)
