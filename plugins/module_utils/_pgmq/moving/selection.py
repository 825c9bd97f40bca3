"""The jobs that a run will take from the archives, chosen once and kept as addresses. Payloads stay on the server.

A job is one line: its key, or - if it has none, then the address of each of its rows, latest attempt first, all
separated by tabs.
"""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..._postgres.connection import Database
from ..jobs.exclusions import Exclusions
from ..jobs.jobs import prepare_for_scan
from ..jobs.scope import Scope
from ..server.queues import Queue
from .addresses import address_column

_IN_MEMORY = 16 << 20  # Bytes, about 300,000 jobs. More go to a temporary file that has no name.
_PAGE = 4096


class Size(NamedTuple):
    jobs: int = 0
    messages: int = 0

    @classmethod
    def of(cls, lines: list[bytes]) -> Size:
        return cls(len(lines), b"".join(lines).count(b"\t"))

    def plus(self, other: Size) -> Size:
        return Size(self.jobs + other.jobs, self.messages + other.messages)

    def minus(self, other: Size) -> Size:
        return Size(self.jobs - other.jobs, self.messages - other.messages)


class Selection:
    """Empty until it is loaded."""

    taken_at: datetime

    def __init__(self, scope: Scope, exclusions: Exclusions) -> None:
        self.size = Size()
        self.on_queue = Size()
        self.excluded: Counter[str] = Counter()  # Jobs, for every other reason.
        self.group_members = 0
        self.jobs_by_queue: dict[Queue, int] = {}  # By the queue of the latest attempt, in the order of the lines.
        self.touched: set[Queue] = set()  # The queues whose archives hold a row of a selected job.
        self._scope = scope
        self._exclusions = exclusions
        self._unread: dict[Queue, int] = {}
        self._spool = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115

    def load(self, database: Database, count_only: bool, leaving: Mapping[Queue, str] | None) -> None:
        """Inside a transaction. With `count_only` it keeps no lines, and so never needs a file."""
        self.taken_at = database.value("SELECT now()")
        try:
            if self._scope.queues:
                self._load(database, self._scope, count_only, leaving)
        except OSError as error:
            raise RecoveryError(
                f"Cannot keep the list of selected jobs in a temporary file: {error.strerror}. It takes about 50 bytes "
                "a job. Free some space, point TMPDIR elsewhere, or select fewer jobs."
            ) from error
        self._unread = dict(self.jobs_by_queue)

    def close(self) -> None:
        with suppress(OSError):  # On a full disk, closing fails as the last write did.
            self._spool.close()

    def read(self, most: int, queue: Queue | None = None) -> list[bytes]:
        """The next lines, all for one queue: `queue`, if given. Empty when there are no more."""
        queue = queue or next((queue for queue, count in self._unread.items() if count), None)
        if queue is None:
            return []
        lines = list(islice(self._spool, min(most, self._unread[queue])))
        self._unread[queue] -= len(lines)
        return lines

    def keys(self) -> Iterator[bytes]:
        """Of all jobs, read or not. Run it to its end before the next `read`."""
        position = self._spool.tell()
        self._spool.seek(0)
        for line in iter(self._spool.readline, b""):
            yield line.partition(b"\t")[0]
        self._spool.seek(position)

    def _load(self, database: Database, scope: Scope, count_only: bool, leaving: Mapping[Queue, str] | None) -> None:
        queues = scope.by_number
        line = "coalesce(key::text, '-') || chr(9) || listing || chr(10)"
        lines = "''" if count_only else f"string_agg({line}, '' ORDER BY place) FILTER (WHERE excluded IS NULL)"
        statement = f"""
            {self._exclusions.sql(database, scope, address_column, leaving, listing="address")}
            SELECT queue, excluded, count(*), sum(attempts)::bigint, count(*) FILTER (WHERE in_group),
                json_agg(DISTINCT queues) FILTER (WHERE queues IS NOT NULL), {lines}
            FROM judged GROUP BY queue, place / {_PAGE}, excluded ORDER BY queue, place / {_PAGE}"""
        prepare_for_scan(database)
        with database.stream(statement, {**scope.parameters, **self._exclusions.parameters}) as pages:
            for number, excluded, jobs, messages, members, spread, text in pages:
                if excluded == "on_queue":
                    self.on_queue = self.on_queue.plus(Size(jobs, messages))
                elif excluded:
                    self.excluded[excluded] += jobs
                else:
                    self.size = self.size.plus(Size(jobs, messages))
                    self.group_members += members
                    self.touched.update(queues[each] for some in [[number], *(spread or [])] for each in some)
                    self.jobs_by_queue[queues[number]] = self.jobs_by_queue.get(queues[number], 0) + jobs
                    self._spool.write(text.encode())
        self._spool.seek(0)
