"""Find out before the first batch whether a run may write, and name all that is missing at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._common.errors import RecoveryError
from .connection import Database


def missing_rights(database: Database, needs: Iterable[tuple[str, int, str]]) -> list[str]:
    """Each need is a right, with a table's oid and name."""
    statement = "SELECT has_table_privilege(%(oid)s::oid, %(right)s::text)"
    return [
        f"{right} on {name}"
        for right, oid, name in dict.fromkeys(needs)
        if not database.value(statement, {"oid": oid, "right": right})
    ]


def require_rights(database: Database, missing: Sequence[str], check_mode: bool) -> list[str]:
    """Raises for a real run. A dry run needs none of these rights, so it gets the same words as warnings."""
    role, replica, read_only = database.row(
        "SELECT current_user::text, pg_is_in_recovery(), current_setting('default_transaction_read_only')::boolean"
    )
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
