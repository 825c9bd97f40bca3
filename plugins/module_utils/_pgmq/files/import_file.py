"""The file of an import: checked as a whole before anything is sent, then read again a batch at a time."""

from __future__ import annotations

import hashlib
import os
import stat
from collections import deque
from collections.abc import Generator, Iterable

from ..._common.errors import RecoveryError, explain
from ..._postgres.connection import Database
from ..._postgres.errors import DatabaseError
from .export_file import BadLine, Line, read_lines

_BATCH_CHARACTERS = 2_000_000
_BAD_DATA = ("22", "54")  # What JSONB cannot hold, or too much of it.

# It takes `lines`, from `as_array`.
LINES = "jsonb_array_elements(%(lines)s::jsonb) WITH ORDINALITY lines (line, nth)"


def as_array(lines: Iterable[Line]) -> str:
    return f"[{','.join(line.text for line in lines)}]"


class ImportFile:
    """Holds the file open, so that an editor which replaces it meanwhile changes nothing here."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.position = 0  # How many lines are before the next batch.
        self._held: deque[Line] = deque()
        try:
            self._fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            raise RecoveryError(
                f"src: {path} does not exist on the host that runs this task. Check the path, or copy the file there."
            ) from None
        except OSError as error:
            raise RecoveryError(explain(error, os.getcwd())) from None
        self._state = self._read_state()
        self._lines = self._read()

    def close(self) -> None:
        self._lines.close()
        os.close(self._fd)

    def seek(self, position: int) -> None:
        if position < self.position:
            self._lines.close()
            self._lines, self._held, self.position = self._read(), deque(), 0
        while self.position < position and (batch := self.peek(position - self.position)):
            self.advance(len(batch))

    def peek(self, most: int) -> list[Line]:
        """The next lines, and fewer of them if they are long. Empty at the end."""
        batch: list[Line] = []
        size = 0
        held = iter(list(self._held))
        try:
            while len(batch) < most and size < _BATCH_CHARACTERS:
                line = next(held, None)
                if line is None:
                    line = next(self._lines, None)
                    if line is None:
                        break
                    self._held.append(line)
                batch.append(line)
                size += len(line.text)
        finally:  # A change also explains a bad line.
            if self._read_state() != self._state:
                raise RecoveryError(
                    f"{self.path} was written to during the import, after {self.position} lines. Put it back as it "
                    "was, and run again with the same run_id."
                )
        return batch

    def advance(self, count: int) -> None:
        for dummy in range(count):
            self._held.popleft()
        self.position += count

    def _read(self) -> Generator[Line, None, None]:
        try:
            os.lseek(self._fd, 0, os.SEEK_SET)
            yield from read_lines(open(self._fd, "rb", closefd=False), self.path)  # noqa: SIM115
        except OSError as error:
            raise RecoveryError(explain(error, self.path)) from None

    def _read_state(self) -> tuple[int, int]:
        info = os.fstat(self._fd)
        if not stat.S_ISREG(info.st_mode):
            raise RecoveryError(f"src: {self.path} is not a regular file. Give the file that pgmq_export wrote.")
        return info.st_size, info.st_mtime_ns


class Digest:
    """Stands for what the lines say, whatever their spacing and the order of their keys.

    The server parses them for it, which also finds any that JSONB cannot hold.
    """

    def __init__(self, database: Database, path: str) -> None:
        self._database = database
        self._path = path
        self._hash = hashlib.sha256()

    def __str__(self) -> str:
        return self._hash.hexdigest()

    def add(self, lines: list[Line]) -> None:
        """Outside a transaction."""
        statement = f"SELECT string_agg(sha256(convert_to(line::text, 'UTF8')), '' ORDER BY nth) FROM {LINES}"
        try:
            with self._database.transaction():
                self._hash.update(self._database.value(statement, {"lines": as_array(lines)}))
        except DatabaseError as error:
            if error.sqlstate[:2] not in _BAD_DATA:
                raise
            if len(lines) == 1:
                problem = f"PostgreSQL cannot store it ({error.reason}). It takes no \\u0000 and no half of a \\u pair"
                raise BadLine(self._path, lines[0].number, problem) from None
            self.add(lines[: len(lines) // 2])
            self.add(lines[len(lines) // 2 :])
