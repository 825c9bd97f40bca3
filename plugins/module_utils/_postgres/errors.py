"""Database errors, in words that say what to do next."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._common.errors import RecoveryError, Stopped
from .._common.text import printable

if TYPE_CHECKING:
    import psycopg

LOCK_NOT_AVAILABLE = "55P03"
TIMED_OUT = "57014"

_AGAIN = "Nothing was lost. Run the task again"
_CONNECTION_LOST = (
    f"The connection was lost, so the counts may miss the last batch. {_AGAIN} when the server is back, "
    "and it goes on from there."
)
_ROW_SECURITY = (
    "Row-level security hides rows from this role, so any count would be wrong. "
    "Use a role with BYPASSRLS, or the table's owner if the table does not FORCE it."
)
# By SQLSTATE, or by its two-character class.
_ADVICE = {
    "08": _CONNECTION_LOST,
    "25006": "This is a read-only replica, or a read-only session. Connect to the primary.",
    "40": f"{_AGAIN}.",
    "42501": (
        "Grant that right, or use another role; the collection's docs/database-rights.md lists what is needed. "
        "If the table belongs to a PGMQ queue that you did not name, `related_queues` keeps the search away from it."
    ),
    "42P01": "Check that the queue exists.",
    "53": f"The server is out of a resource. {_AGAIN} when it has room.",
    LOCK_NOT_AVAILABLE: (
        "Another session held a lock for longer than lock_timeout; pg_locks and pg_stat_activity show which. "
        f"{_AGAIN} when it has ended, or raise lock_timeout."
    ),
    TIMED_OUT: f"{_AGAIN}, with a longer statement_timeout for this role if that is the cause.",
    "57": _CONNECTION_LOST,
}


class DatabaseError(RecoveryError):
    """`reason` is the server's or libpq's own words. `sqlstate` is empty if the server did not answer."""

    def __init__(self, message: str, reason: str, sqlstate: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        self.sqlstate = sqlstate


class OutOfTime(Stopped):
    """The time given to `Database.stop_after` is over. The transaction was rolled back."""

    def __init__(self) -> None:
        super().__init__("deadline")


def reason_of(error: psycopg.Error) -> str:
    """Only the primary message: the detail and the context can quote a payload."""
    return printable(" ".join((error.diag.message_primary or str(error)).split()), 600).rstrip(".")


def explain(error: psycopg.Error, where: str, connection_lost: bool) -> DatabaseError:
    reason, sqlstate = reason_of(error), error.sqlstate or ""
    if connection_lost:
        advice = _CONNECTION_LOST
    elif error.diag.source_function == "check_enable_rls":
        advice = _ROW_SECURITY
    else:
        advice = _ADVICE.get(sqlstate) or _ADVICE.get(sqlstate[:2]) or f"{_AGAIN} when that is mended."
    return DatabaseError(f"{where}: {reason}. {advice}", reason, sqlstate)
