"""pgmq_export: one statement selects the jobs and writes their lines, which pass through to the file as bytes."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from .._common.errors import RecoveryError
from .._postgres.connection import Database
from .exclusions import Exclusions
from .export_dest import save
from .filters import UNKNOWN_OUTCOME
from .jobs import prepare_for_scan
from .options import open_database, require_at_least
from .queues import Catalog, Queue
from .scope import ARCHIVE, Scope, request_of, resolve

_EXPORTED, _REMAINING = "exported", "remaining"
_CHUNK = 1 << 18

# JSONB writes a space or a bracket before every number. A double keeps 15 digits.
_NUMBER_SHAPES = bytes.maketrans(b"123456789.[-", b"0000000000  ")
_LONG_NUMBER = b" " + b"0" * 16

# By queue and then by place. As one number that sorts several times faster.
_ORDER = "ORDER BY (its_queue::bigint << 48) + place, msg_id"
_LINE = """concat(
    '{{"queue": ', %(name_{owner})s::text, ', "msg_id": ', msg_id, ', "message": ',
    coalesce(message::text, 'null, "sql_null": true'), ', "headers": ', coalesce({headers}::text, 'null'),
    ', "read_ct": ', read_ct, ', "enqueued_at": ', to_json(enqueued_at), {archived_at} '}}')"""
_ARCHIVED_AT = """', "archived_at": ', to_json(archived_at),"""


def export(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    if (params["queues"] is None) != params["all_queues"]:
        raise RecoveryError("Give either `queues`, or `all_queues: true` to mean every queue.")
    require_at_least(params, 0, "limit")
    request = request_of(params)
    with open_database(params) as database:
        with database.transaction():
            catalog = Catalog(database)
            scope = Scope.of(resolve(request, catalog, database), catalog, cutoff=None)
        if not params["assume_status"]:
            scope.require_statuses(database)
        lines = _Lines(database, catalog, scope, params)
        with closing(lines.chunks()) as chunks:
            changed = save(params["dest"], chunks, params["force"], check_mode)
    exported, remaining = lines.counts.pop(_EXPORTED, 0), lines.counts.pop(_REMAINING, 0)
    warnings = [
        "The file seems to hold numbers of 16 or more digits. jq before 1.7, and tools written in JavaScript, round "
        "those without a word, also in fields that you do not edit."
    ]
    return {
        "changed": changed,
        "dest": os.path.abspath(params["dest"]),
        "exported": exported,
        "excluded": dict(lines.counts),
        "remaining": remaining,
        "stopped": "limit" if remaining else None,
        "warnings": warnings if lines.long_numbers else [],
        "diff": {"before": {"exported": 0 if changed else exported}, "after": {"exported": exported}},
    }


class _Lines:
    """`counts` is complete once the chunks are read: the lines written, and those left out by reason."""

    def __init__(self, database: Database, catalog: Catalog, scope: Scope, params: Mapping[str, Any]) -> None:
        self.counts: Counter[str] = Counter()
        self.long_numbers = False
        self._database = database
        self._scope = scope
        self._limit = params["limit"]
        self._exclusions = Exclusions(
            include_in_flight=params["include_in_flight"],
            include_side_effects=params["include_side_effects"],
            for_replay=True,
            unknown_never_ran=UNKNOWN_OUTCOME in (params["status"] or ()),
        )
        self._names = {f"name_{each.number}": json.dumps(each.name, ensure_ascii=False) for each in catalog.queues}

    def chunks(self) -> Generator[bytes, None, None]:
        if not self._scope.queues:
            return
        parameters = {**self._scope.parameters, **self._exclusions.parameters, **self._names}
        with self._database.transaction():
            statement = self._statement()
            prepare_for_scan(self._database)
            self._database.execute("SET LOCAL TimeZone = 'UTC'")
            with self._database.copy_lines(statement, parameters) as rows:
                chunk = bytearray()
                for row in rows:
                    if row[0] == 0x7B:  # A brace. Any other row is a reason.
                        chunk += row
                        if len(chunk) >= _CHUNK:
                            yield self._counted(chunk)
                            chunk = bytearray()
                    else:
                        self.counts[bytes(row).decode().strip()] += 1
                yield self._counted(chunk)

    def _counted(self, lines: bytearray) -> bytes:
        self.counts[_EXPORTED] += lines.count(b"\n")
        self.long_numbers = self.long_numbers or _LONG_NUMBER in lines.translate(_NUMBER_SHAPES)
        return bytes(lines)

    def _statement(self) -> str:
        """It sorts addresses and then fetches each row, so that the server never has to hold the payloads."""

        def columns(queue: Queue) -> dict[str, str]:
            return {"its_queue": str(queue.owner), "address": "ctid", "its_table": "tableoid"}

        left_out, order = "excluded", _ORDER
        if self._limit is not None:
            nth = f"count(*) FILTER (WHERE excluded IS NULL) OVER ({order} ROWS UNBOUNDED PRECEDING)"
            left_out = f"coalesce(excluded, CASE WHEN {nth} > {self._limit} THEN '{_REMAINING}' END)"
        lines = " ".join(f"WHEN {queue.number} THEN ({self._fetch(queue)})" for queue in self._scope.by_number.values())
        return f"""{self._exclusions.sql(self._database, self._scope, columns)}
            SELECT coalesce(left_out, CASE queue {lines} END) FROM (
                SELECT queue, its_table, address, msg_id AS id, archived_at AS stamp, {left_out} AS left_out
                FROM judged {order} OFFSET 0
            ) chosen"""

    def _fetch(self, queue: Queue) -> str:
        """Each partition has the same ctids. Its key spares a look into the others."""
        table, archived = self._scope.table(queue), self._scope.source == ARCHIVE
        line = _LINE.format(owner=queue.owner, headers=table.headers, archived_at=_ARCHIVED_AT if archived else "")
        where = "ctid = chosen.address"
        if table.partitioned_by:
            where += " AND tableoid = chosen.its_table"
            if table.partitioned_by == "msg_id":
                where += " AND msg_id = chosen.id"
            elif table.partitioned_by == ("archived_at" if archived else "enqueued_at"):
                where += f" AND {table.partitioned_by} = chosen.stamp"
        return f"SELECT {line} FROM {table.sql} WHERE {where}"
