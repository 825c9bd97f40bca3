"""Find out before the first batch whether a run may write, and name all that is missing at once."""

from __future__ import annotations

from collections.abc import Iterable

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from .queues import Table

# PGMQ's notify trigger runs with the rights of whoever inserts.
_THROTTLE_DENIED = """
SELECT EXISTS (
    SELECT FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid,
        to_regclass('pgmq.notify_insert_throttle') throttle
    WHERE t.tgrelid = ANY(%(oids)s::oid[]) AND t.tgenabled <> 'D' AND p.proname = 'notify_queue_listeners'
        AND NOT p.prosecdef AND NOT has_any_column_privilege(throttle, %(right)s::text)
)"""


def check_rights(database: Database, needs: Iterable[tuple[str, Table]], check_mode: bool) -> list[str]:
    """Raises for a real run. A dry run needs none of these rights, so it gets the same words as warnings."""
    role, replica, read_only = database.row(
        "SELECT current_user::text, pg_is_in_recovery(), current_setting('default_transaction_read_only')::boolean"
    )
    needs = list(needs)
    missing = [
        f"{right} on {table}"
        for right, table in dict.fromkeys(needs)
        if not database.value(
            "SELECT has_table_privilege(%(oid)s::oid, %(right)s::text)", {"oid": table.oid, "right": right}
        )
    ]
    filled = [table.oid for right, table in needs if right == "INSERT"]
    missing += [
        f"{right} on pgmq.notify_insert_throttle"
        for right in (("SELECT", "UPDATE") if filled else ())
        if database.value(_THROTTLE_DENIED, {"oids": filled, "right": right})
    ]
    if replica:
        problem = "is a read-only replica. Connect to the primary."
    elif read_only:
        problem = f"is read-only for the role {role!r} (default_transaction_read_only is on). Use one that may write."
    elif missing:
        problem = (
            f"does not give the role {role!r} these rights: {', '.join(missing)}. Grant them, or use another role."
        )
    else:
        return []
    if not check_mode:
        raise RecoveryError(f"{database.where} {problem}")
    return [f"The real run would fail. {database.where} {problem}"]
