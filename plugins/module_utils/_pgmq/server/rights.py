"""The rights that a run needs on PGMQ's tables."""

from __future__ import annotations

from collections.abc import Iterable

from ..._postgres.connection import Database
from ..._postgres.rights import missing_rights, require_rights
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
    needs = list(needs)
    missing = missing_rights(database, [(right, table.oid, str(table)) for right, table in needs])
    filled = [table.oid for right, table in needs if right == "INSERT"]
    missing += [
        f"{right} on pgmq.notify_insert_throttle"
        for right in (("SELECT", "UPDATE") if filled else ())
        if database.value(_THROTTLE_DENIED, {"oids": filled, "right": right})
    ]
    return require_rights(database, missing, check_mode)
