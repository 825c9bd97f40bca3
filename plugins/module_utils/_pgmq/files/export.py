"""pgmq_export: one statement selects the jobs and writes their lines, which pass through to the file as bytes."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from ..._common.export_dest import save
from ..._delivery.pacing import Budget
from ..._postgres.connection import Database
from ..._postgres.errors import OutOfTime
from ..jobs.exclusions import Exclusions
from ..jobs.filters import UNKNOWN_OUTCOME
from ..jobs.jobs import prepare_for_scan
from ..jobs.scope import ARCHIVE, Scope, request_of, resolve
from ..options import open_database, require_at_least, require_queues
from ..server.queues import Catalog, Queue

_EXPORTED, _REMAINING = "exported", "remaining"
_CHUNK = 1 << 18
_NOT_STARTED = "The deadline came before the first line, so `dest` is as it was. Give the next task a longer one."
_ROUNDING = (
    "The file seems to hold numbers of 16 or more digits. jq before 1.7, and tools written in JavaScript, round "
    "those without a word, also in fields that you do not edit."
)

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
    require_queues(params)
    require_at_least(params, 0, "limit")
    request = request_of(params)
    budget = Budget(deadline=params["deadline"], rate=params["rate"])
    with open_database(params) as database:
        database.stop_after(budget.seconds_left())
        try:
            with database.transaction():
                catalog = Catalog(database)
                scope = Scope.of(resolve(request, catalog, database), catalog, cutoff=None)
            if not params["assume_status"]:
                scope.require_statuses(database)
            lines = _Lines(database, catalog, scope, params, budget)
            with closing(lines.chunks(paced=bool(budget.rate) and not check_mode)) as chunks:
                changed = save(params["dest"], chunks, params["force"], check_mode)
        except OutOfTime:
            return _result(params["dest"], False, Counter(), True, [_NOT_STARTED])
    return _result(params["dest"], changed, lines.counts, lines.cut_short, [_ROUNDING] if lines.long_numbers else [])


def _result(dest: str, changed: bool, counts: Counter[str], cut_short: bool, warnings: list[str]) -> dict[str, Any]:
    exported, remaining = counts.pop(_EXPORTED, 0), counts.pop(_REMAINING, 0)
    return {
        "changed": changed,
        "dest": os.path.abspath(dest),
        "exported": exported,
        "excluded": dict(counts),
        "remaining": None if cut_short else remaining,
        "stopped": "deadline" if cut_short else "limit" if remaining else None,
        "warnings": warnings,
        "diff": {"before": {"exported": 0 if changed else exported}, "after": {"exported": exported}},
    }


class _Lines:
    """`counts` is complete once the chunks are read: the lines written, and those left out by reason."""

    def __init__(
        self, database: Database, catalog: Catalog, scope: Scope, params: Mapping[str, Any], budget: Budget
    ) -> None:
        self.counts: Counter[str] = Counter()
        self.long_numbers = self.cut_short = False
        self._budget = budget
        self._database = database
        self._scope = scope
        self._limit = params["limit"]
        self._exclusions = Exclusions(
            include_in_flight=params["include_in_flight"],
            include_side_effects=params["include_side_effects"],
            keep_order=params["keep_order"],
            for_replay=True,
            unknown_never_ran=UNKNOWN_OUTCOME in (params["status"] or ()),
        )
        self._names = {f"name_{each.number}": json.dumps(each.name, ensure_ascii=False) for each in catalog.queues}

    def chunks(self, paced: bool) -> Generator[bytes, None, None]:
        """Raises OutOfTime only if the deadline comes before the first line."""
        try:
            with closing(self._read(paced)) as chunks:
                for lines in chunks:
                    count = lines.count(b"\n")
                    self.counts[_EXPORTED] += count
                    self._budget.spend(count if paced else 0)
                    self.long_numbers = self.long_numbers or _LONG_NUMBER in lines.translate(_NUMBER_SHAPES)
                    yield lines
        except OutOfTime:
            if not self.counts[_EXPORTED]:
                raise
            self.cut_short = True

    def _read(self, paced: bool) -> Generator[bytes, None, None]:
        if not self._scope.queues:
            return
        parameters = {**self._scope.parameters, **self._exclusions.parameters, **self._names}
        size = 1 if paced else _CHUNK
        with self._database.transaction():
            statement = self._statement()
            prepare_for_scan(self._database)
            self._database.execute("SET LOCAL TimeZone = 'UTC'")
            if paced:  # The server is idle once the last lines are in the socket's buffer.
                self._database.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            with self._database.copy_lines(statement, parameters) as rows:
                chunk = bytearray()
                for row in rows:
                    if row[0] != 0x7B:  # A line starts with a brace. Any other row is a reason.
                        self.counts[bytes(row).decode().strip()] += 1
                        continue
                    if not chunk and self._budget.wait_until_allowed():
                        raise OutOfTime
                    chunk += row
                    if len(chunk) >= size:
                        yield bytes(chunk)
                        chunk = bytearray()
                yield bytes(chunk)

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
