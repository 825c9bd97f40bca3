"""A connection that keeps no state between transactions, so that it also works through PgBouncer.

psycopg is imported on first use: the journal and ledger modules load this file, and must work without it.
"""

from __future__ import annotations

import math
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Any, cast

from .._common.errors import RecoveryError
from .errors import LOCK_NOT_AVAILABLE, TIMED_OUT, DatabaseError, OutOfTime, explain, reason_of
from .options import LIBPQ_NAMES, NEVER_BLANK, SECRET_KEYWORDS

if TYPE_CHECKING:
    import psycopg
    from psycopg.abc import Buffer

Row = tuple[Any, ...]
Params = Mapping[str, Any]

_SETTINGS = (
    # Makes a query fail where a policy would hide rows from it.
    "SET LOCAL row_security = off",
    # A client that freezes or drops off the network must not keep its locks.
    "SET LOCAL idle_in_transaction_session_timeout = '60s'",
    "SET LOCAL DateStyle = ISO",
    "SET LOCAL jit = off",
)
_GRACE = 0.5  # Seconds past a deadline, in which a batch that is under way can end.
_LONGEST_TIMEOUT = 2**31 - 1  # Milliseconds.
# A shorter time-out, such as the role's own, stays in force.
_SHORTEN = """SELECT set_config(%(name)s, least(
    nullif(date_part('epoch', current_setting(%(name)s)::interval) * 1000, 0), %(most)s)::int::text, true)"""
_IN_A_STRING = "`{}` in dsn or connect_params"
_HOLDS_SECRET = re.compile(rf"(?:{'|'.join(SECRET_KEYWORDS)}|pwd)\s*=|://[^/@]*:.*@", re.IGNORECASE)


def identifier(name: str) -> str:
    """Quote a name for a statement given to `Database`, where a bare % would start a placeholder."""
    return '"' + name.replace('"', '""').replace("%", "%%") + '"'


class Database:
    """Every statement runs inside `transaction()`, which turns psycopg's errors into DatabaseError."""

    def __init__(self, connection: psycopg.Connection[Row], role: str | None, lock_timeout: float) -> None:
        self.where = f"Database {connection.info.dbname!r} on {connection.info.host}:{connection.info.port}"
        self.lock_timeout = lock_timeout
        self._connection = connection
        self._end = math.inf
        self._settings = "; ".join([*_SETTINGS, *([f"SET LOCAL ROLE {identifier(role)}"] if role else [])])

    def __enter__(self) -> Database:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def closed(self) -> bool:
        return self._connection.closed

    def stop_after(self, seconds: float) -> None:
        """From then on, a transaction that is still reading or waiting for a lock raises OutOfTime."""
        self._end = time.monotonic() + seconds + _GRACE

    @contextmanager
    def transaction(self, write: bool = False, snapshot: bool = False) -> Iterator[None]:
        """With `snapshot`, all statements see the same instant. Without, each sees what was committed before it."""
        import psycopg

        mode = ("REPEATABLE READ" if snapshot else "READ COMMITTED") + ("" if write else " READ ONLY")
        try:
            try:
                begin = f"BEGIN ISOLATION LEVEL {mode}; {self._settings}; {_lock_timeout(self.lock_timeout)}"
                self._connection.execute(begin, {})
                yield
                self._shorten("lock_timeout")  # Deferred triggers can wait for a lock, and no other time-out applies.
                self._connection.execute("COMMIT")
            except BaseException:
                with suppress(psycopg.Error):
                    self._connection.rollback()
                raise
        except psycopg.Error as error:
            if error.sqlstate in (TIMED_OUT, LOCK_NOT_AVAILABLE) and time.monotonic() >= self._end:
                raise OutOfTime from None
            raise explain(error, self.where, self.closed) from None

    def set_lock_timeout(self, seconds: float) -> None:
        """For the rest of this transaction."""
        self.execute(_lock_timeout(seconds))

    @contextmanager
    def cut_off_after(self, seconds: float) -> Iterator[None]:
        """Break the connection if the block takes longer. A statement_timeout needs a server that still answers."""
        with socket.socket(fileno=os.dup(self._connection.fileno())) as wire:
            timer = threading.Timer(seconds, _shut_down, [wire])
            timer.start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()

    def execute(self, statement: str, params: Params | None = None) -> int:
        """Returns the number of rows affected."""
        return self._cursor().execute(statement, params or {}).rowcount

    def execute_alone(self, statement: str) -> None:
        """For VACUUM, which no transaction may hold. So neither session_role nor lock_timeout applies."""
        import psycopg

        try:
            self._connection.execute(statement, {})
        except psycopg.Error as error:
            raise explain(error, self.where, self.closed) from None

    def rows(self, statement: str, params: Params | None = None) -> list[Row]:
        return self._cursor().execute(statement, params or {}).fetchall()

    def row(self, statement: str, params: Params | None = None) -> Row:
        return self.rows(statement, params)[0]

    def value(self, statement: str, params: Params | None = None) -> Any:
        return self.row(statement, params)[0]

    @contextmanager
    def stream(self, statement: str, params: Params) -> Iterator[Iterator[Row]]:
        """Rows one at a time, never all in memory."""
        rows = self._cursor().stream(statement, params)
        # The generator holds the connection's lock, so a rollback would wait for it forever.
        with closing(cast(Generator[Row, None, None], rows)):
            yield rows

    @contextmanager
    def copy_lines(self, query: str, params: Params) -> Iterator[Iterable[Buffer]]:
        """A query's one column as lines of bytes. It must hold no control character, as is true of JSONB's text."""
        # COPY's own format would double each backslash. CSV changes only what holds its quote or its delimiter.
        statement = f"COPY ({query}) TO STDOUT (FORMAT csv, QUOTE E'\\x01', DELIMITER E'\\x02')"
        with self._cursor().copy(statement, params) as copy:
            yield copy

    def _cursor(self) -> psycopg.Cursor[Row]:
        """For one statement, which gets the time that is left."""
        if time.monotonic() >= self._end:
            raise OutOfTime
        self._shorten("statement_timeout")
        return self._connection.cursor()

    def _shorten(self, timeout: str) -> None:
        left = (self._end - time.monotonic()) * 1000
        if left < _LONGEST_TIMEOUT:
            self._connection.execute(_SHORTEN, {"name": timeout, "most": max(1, math.ceil(left))})


def connect(options: Mapping[str, Any], lock_timeout: float = 5.0, connect_timeout: float | None = None) -> Database:
    """Connect as `connection_options` say. What they leave out is left to libpq."""
    if not 0 < lock_timeout <= 86400:
        raise RecoveryError(f"lock_timeout is {lock_timeout}. Give a number of seconds above 0, up to 86400.")
    conninfo = connection_string(options, connect_timeout)
    import psycopg

    try:
        connection = psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
    except (psycopg.Error, UnicodeError) as error:
        reason = reason_of(error) if isinstance(error, psycopg.Error) else f"the host name is not valid: {error}"
        raise DatabaseError(
            f"Cannot connect to PostgreSQL: {reason.rstrip('?')}. Check that it is up, and the connection options.",
            reason,
        ) from None
    return Database(connection, options.get("session_role"), lock_timeout)


def connection_string(options: Mapping[str, Any], connect_timeout: float | None = None) -> str:
    """Merge `dsn`, the single options and `connect_params`; the later wins."""
    _require_psycopg()
    from psycopg import ProgrammingError
    from psycopg.conninfo import make_conninfo

    _refuse_blanks(options, NEVER_BLANK, "{}")
    keywords = {"fallback_application_name": "outage.recovery", **_parse_dsn(options.get("dsn") or "")}
    keywords.update({name: options[option] for option, name in LIBPQ_NAMES.items() if options.get(option)})
    keywords.update({name: one for name, one in (options.get("connect_params") or {}).items() if one is not None})
    _refuse_blanks(keywords, (LIBPQ_NAMES[name] for name in NEVER_BLANK if name in LIBPQ_NAMES), _IN_A_STRING)
    if "sslrootcert" in keywords and not keywords.get("sslmode"):
        keywords["sslmode"] = "verify-full"  # libpq's default would go on in clear text if the server offers no TLS.
    keywords["client_encoding"] = "UTF8"
    if connect_timeout is not None:
        keywords["connect_timeout"] = math.ceil(connect_timeout)
    if "conninfo" in keywords:  # psycopg's name for the whole string.
        raise RecoveryError("connect_params: conninfo is not one of libpq's parameter names. Use the option dsn.")
    try:
        return make_conninfo(
            "", **{name: int(value) if isinstance(value, bool) else value for name, value in keywords.items()}
        )
    except ProgrammingError as error:
        raise RecoveryError(f"connect_params: {reason_of(error)}. Use libpq's parameter names.") from None


def address_of(conninfo: str) -> str:
    """For people, without a secret."""
    from psycopg.conninfo import conninfo_to_dict

    parts = conninfo_to_dict(conninfo)
    server = ":".join(str(parts[name]) for name in ("host", "port") if parts.get(name))
    return "/".join(str(part) for part in (server or parts.get("service"), parts.get("dbname")) if part)


def _refuse_blanks(values: Mapping[str, Any], names: Iterable[str], label: str) -> None:
    for name in names:
        if values.get(name) is not None and not str(values[name]).strip():
            raise RecoveryError(
                f"{label.format(name)} is an empty string, which is what a failed lookup looks like, and would mean "
                "libpq's default. Give it a value, or leave it out."
            )


def _parse_dsn(dsn: str) -> dict[str, Any]:
    """libpq's complaints about a dsn quote it, password and all, so they are not passed on."""
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    with suppress(ProgrammingError, UnicodeError):
        keywords: dict[str, Any] = conninfo_to_dict(dsn)
        if not _misplaces_password(dsn, keywords):
            return keywords
    raise RecoveryError(
        "dsn is not a valid connection string. Write it as postgresql://user@host:5432/database or as "
        "'host=... dbname=...', with spaces between the keywords and a value for each. In a URI, percent-encode "
        "@, / and % in the password and in query values, or use login_password."
    )


def _misplaces_password(dsn: str, keywords: Mapping[str, str]) -> bool:
    """Whether libpq took a piece of the password for a host, a port, a role or a database, which errors quote."""
    return bool(
        # A bare @ or / in a URI's password.
        re.match(r"\w+://[^@/]*(?::[^@]*/|@)[^?]*@", dsn)
        or re.search(r"(?:^|,)[^/,]+@", keywords.get("host", ""))
        or not re.fullmatch(r"[\d,]*", keywords.get("port", ""))
        # A keyword with no value takes the next one as its value, and only a space ends a value.
        or any(_HOLDS_SECRET.search(value) for name, value in keywords.items() if name not in SECRET_KEYWORDS)
    )


def _require_psycopg() -> None:
    try:
        import psycopg
    except ImportError as error:
        problem = f"cannot import psycopg ({str(error).splitlines()[0]})"
    else:
        if not psycopg.__version__.startswith("3.0."):
            return
        problem = f"has psycopg {psycopg.__version__}"
    raise RecoveryError(
        f"The Python at {sys.executable} on {socket.gethostname()} {problem}. PostgreSQL needs psycopg 3.1 or newer: "
        f"run `{sys.executable} -m pip install 'psycopg[binary]'`. The task can also run on the controller, "
        "with `delegate_to: localhost` in a task or `run_on: controller` in an inventory's entry."
    )


def _lock_timeout(seconds: float) -> str:
    return f"SET LOCAL lock_timeout = {math.ceil(seconds * 1000)}"


def _shut_down(wire: socket.socket) -> None:
    with suppress(OSError):
        wire.shutdown(socket.SHUT_RDWR)
