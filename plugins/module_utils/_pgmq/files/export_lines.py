"""pgmq_export: one statement selects the jobs and writes their lines, which pass through to the file as bytes."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from typing import TYPE_CHECKING

from ..._postgres.connection import Database
from ..._queues.export import Lines
from ..jobs.exclusions import Exclusions
from ..jobs.jobs import prepare_for_scan
from ..jobs.scope import Scope
from ..jobs.statuses import require_statuses, resolve_with_statuses
from ..options import PgmqExport
from ..server.queues import Catalog, Queue, Table

if TYPE_CHECKING:
    from psycopg.abc import Buffer

_BEYOND_LIMIT = "beyond_limit"
_CHUNK = 1 << 18
# By queue and then by place. As one number that sorts several times faster.
_ORDER = "ORDER BY (its_queue::bigint << 48) + place, msg_id"
_LINE = """concat(
    '{{"queue": ', %(name_{owner})s::text, ', "msg_id": ', msg_id, ', "message": ',
    coalesce(message::text, 'null, "sql_null": true'), ', "headers": ', coalesce({headers}::text, 'null'),
    ', "read_ct": ', read_ct, ', "enqueued_at": ', to_json(enqueued_at), {archived_at} '}}')"""
_ARCHIVED_AT = """', "archived_at": ', to_json(archived_at),"""


def export_lines(database: Database, options: PgmqExport) -> Generator[Lines, None, None]:
    with database.transaction():
        catalog = Catalog(database)
        resolved = resolve_with_statuses(options, catalog, database)
        scope, limit = Scope.of(resolved, catalog, cutoff=None), options.limit
        require_statuses(database, scope, options)
    with database.transaction(snapshot=True):
        prepare_for_scan(database)
        database.execute("SET LOCAL TimeZone = 'UTC'")
        if options.rate:  # The server is idle once the last lines are in the socket's buffer.
            database.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        for one in (scope.searched_once(database), *scope.of_dead_letters(resolved, catalog)):
            if not one.queues:
                continue
            exclusions, names = Exclusions.of(options, one), one.by_number.values()
            parameters = {f"name_{each.owner}": json.dumps(each.name, ensure_ascii=False) for each in names}
            statement = _statement(database, one, exclusions, limit)
            with database.copy_lines(statement, {**one.parameters, **exclusions.parameters, **parameters}) as rows:
                for lines in _chunks(rows, 1 if options.rate else _CHUNK):
                    limit = limit and limit - lines.text.count(b"\n")
                    yield lines


def _chunks(rows: Iterable[Buffer], size: int) -> Iterator[Lines]:
    chunk = bytearray()
    left_out: Counter[str] = Counter()
    for row in rows:
        if row[0] != 0x7B:  # A line starts with a brace. Any other row is a reason.
            left_out[bytes(row).decode().strip()] += 1
            continue
        chunk += row
        if len(chunk) >= size:
            yield Lines(bytes(chunk), {})
            chunk = bytearray()
    yield Lines(bytes(chunk), left_out, left_out.pop(_BEYOND_LIMIT, 0))


def _statement(database: Database, scope: Scope, exclusions: Exclusions, limit: int | None) -> str:
    """It sorts addresses and then fetches each row, so that the server never has to hold the payloads."""

    def columns(queue: Queue) -> dict[str, str]:
        return {"its_queue": str(queue.owner), "address": "ctid", "its_table": "tableoid"}

    left_out = "excluded"
    if limit is not None:
        nth = f"count(*) FILTER (WHERE excluded IS NULL) OVER ({_ORDER} ROWS UNBOUNDED PRECEDING)"
        left_out = f"coalesce(excluded, CASE WHEN {nth} > {limit} THEN '{_BEYOND_LIMIT}' END)"
    lines = " ".join(f"WHEN {each.number} THEN ({_fetch(each, scope.table(each))})" for each in scope.searched)
    return f"""{exclusions.sql(database, scope, columns)}
        SELECT coalesce(left_out, CASE queue {lines} END) FROM (
            SELECT queue, its_table, address, msg_id AS id, archived_at AS stamp, {left_out} AS left_out
            FROM judged {_ORDER} OFFSET 0
        ) chosen"""


def _fetch(queue: Queue, table: Table) -> str:
    """Each partition has the same ctids. Its key spares a look into the others."""
    line = _LINE.format(owner=queue.owner, headers=table.headers, archived_at=_ARCHIVED_AT if table.is_archive else "")
    where = "ctid = chosen.address"
    if table.partitioned_by:
        where += " AND tableoid = chosen.its_table"
        if table.partitioned_by == "msg_id":
            where += " AND msg_id = chosen.id"
        elif table.partitioned_by == table.failed_at:
            where += f" AND {table.partitioned_by} = chosen.stamp"
    return f"SELECT {line} FROM {table.sql} WHERE {where}"
