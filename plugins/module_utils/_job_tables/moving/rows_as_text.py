"""A row in a backup: each column by its name, as the text that PostgreSQL gives for it, which loses nothing."""

from __future__ import annotations

from collections.abc import Mapping

from ..._postgres.connection import identifier
from ..tables import JobTable


def packed(table: JobTable, name: str, alias: str) -> str:
    """A JSON object for the row `alias` of the table `name`, which is the job table or one beside it."""
    columns = [column for column, kind in table.catalog.tables[name].items() if not kind.is_generated]
    values = ", ".join(f"{alias}.{identifier(column)}::text" for column in columns)
    return f"jsonb_object(ARRAY[{', '.join(map(_literal, columns))}], ARRAY[{values}])"


def insert(table: JobTable, name: str, source: str, row: str, stored: list[str], instead: Mapping[str, str]) -> str:
    """Put the objects `row` of `source` back. A column that is newer than the backup gets its default."""
    columns = {
        column: instead.get(column) or f"({row} ->> {_literal(column)})::{kind.type.replace('%', '%%')}"
        for column, kind in table.catalog.tables[name].items()
        if column in stored and not kind.is_generated
    }
    return f"""INSERT INTO {identifier(name)} ({", ".join(map(identifier, columns))}) OVERRIDING SYSTEM VALUE
        SELECT {", ".join(columns.values())} FROM {source}"""


def _literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''").replace("%", "%%") + "'"
