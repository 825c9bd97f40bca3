"""The jobs that a task is going to move. They are selected once, and wait in a file so that memory stays flat."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..._common.errors import RecoveryError, explain
from ..tables import Place

_IDS_IN_A_LINE = 1000


class Batch(NamedTuple):
    place: Place
    queue: str
    ids: list[str]

    @property
    def params(self) -> dict[str, str]:
        """An id is a number or a UUID, so none needs quotes."""
        return {**self.place._asdict(), "queue": self.queue, "ids": "{" + ",".join(self.ids) + "}"}


class Selection:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(4 << 20, "w+", encoding="ascii")  # noqa: SIM115
        self.clear()

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._unwritten: dict[tuple[Place, str], list[str]] = {}
        self._in_memory = 0
        self._head: Batch | None = None
        self._after_head: Batch | None = None
        self.size = 0

    def close(self) -> None:
        self._file.close()

    def add(self, place: Place, queue: str, ids: list[str]) -> None:
        self._unwritten.setdefault((place, queue), []).extend(ids)
        self.size += len(ids)
        self._in_memory += len(ids)
        if self._in_memory >= _IDS_IN_A_LINE:
            self._write()

    def seal(self) -> None:
        self._write()
        with _file_errors():
            self._file.seek(0)
        self._after_head = self._read()

    def peek(self, most: int) -> Batch:
        """The next jobs, all of one queue. Call it only while some are left."""
        while self._after_head and (not self._head or len(self._head.ids) < most):
            if self._head and self._head[:2] != self._after_head[:2]:
                break
            self._head = self._after_head._replace(ids=(self._head.ids if self._head else []) + self._after_head.ids)
            self._after_head = self._read()
        if self._head is None:
            raise IndexError("No job is left.")
        return self._head._replace(ids=self._head.ids[:most])

    def drop(self, batch: Batch) -> None:
        """What `peek` has given."""
        rest = self._head.ids[len(batch.ids) :] if self._head else []
        self._head = batch._replace(ids=rest) if rest else None
        self.size -= len(batch.ids)

    def _write(self) -> None:
        with _file_errors():
            for (place, queue), ids in self._unwritten.items():
                self._file.write(json.dumps([place, queue, ",".join(ids)]) + "\n")
        self._unwritten, self._in_memory = {}, 0

    def _read(self) -> Batch | None:
        if not (line := self._file.readline()):
            return None
        place, queue, ids = json.loads(line)
        return Batch(Place(*place), queue, ids.split(","))


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RecoveryError(explain(error, tempfile.gettempdir())) from None
