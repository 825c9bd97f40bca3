"""The rows that a flush removes or a patch changes, kept in outage_recovery.backups by the statement that does it.

A run keeps the state of its backup as `{state, operator, reason, time}`; the last three are pgmq_restore's.
"""

from __future__ import annotations

from ..._common.errors import RecoveryError
from ..server.queues import COLUMNS, Table

KEPT, RESTORED, DISCARDED = "kept", "restored", "discarded"
OF_RUN = "FROM outage_recovery.backups WHERE run_id = %(run_id)s"


def require_complete(table: Table) -> None:
    unknown = [column for column in table.columns if column not in COLUMNS]
    if unknown:
        raise RecoveryError(
            f"{table} has columns that a backup cannot keep: {', '.join(unknown)}. "
            "Copy the table with pg_dump, then flush with `backup: false`, or patch without `run_id`."
        )


def with_backup(deletion: str, table: Table) -> str:
    """`deletion` deletes from `table` as `stored`. The result also takes what `keeping` does."""
    return f"WITH taken AS ({deletion} RETURNING stored.*) {keeping(table, 'taken')}"


def keeping(table: Table, rows: str) -> str:
    """A statement that backs up `rows`, which are of `table`. It takes `run_id`, `batch` and `queue`."""
    columns = ", ".join(table.columns)
    return f"""
        INSERT INTO outage_recovery.backups (run_id, batch, queue, {columns})
        SELECT %(run_id)s, %(batch)s, %(queue)s, {columns} FROM {rows}"""
