"""How much a long operation may do, how fast, and until when."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypedDict

from .._common.errors import RecoveryError


class LongRunParams(TypedDict):
    """The options of the documentation fragment `long_run`."""

    limit: int | None
    deadline: float | None
    rate: float | None
    progress_file: str | None


class Budget:
    """The `limit`, `deadline` and `rate` of one run. Use it from one thread, as a context manager."""

    def __init__(
        self,
        limit: int | None = None,
        deadline: float | None = None,
        rate: float | None = None,
        progress_file: str | None = None,
    ) -> None:
        if limit is not None and limit < 0:
            raise RecoveryError(f"limit is {limit}. Give 0 or more, or leave it out for no limit.")
        for name, value in (("deadline", deadline), ("rate", rate)):
            if value is not None and not 0 < value < math.inf:
                raise RecoveryError(f"{name} is {value}. Give a number above 0, or leave it out for no bound.")
        self.limit = limit
        self.rate = rate
        self.spent = 0
        self._next_allowed = time.monotonic()
        self._end = self._next_allowed + (deadline or math.inf)
        self._slowest = 0.0
        self._progress_file = progress_file
        self._progress_fd: int | None = None
        self._progress_due = 0.0

    @classmethod
    def from_options(cls, params: Mapping[str, Any], check_mode: bool = False) -> Budget:
        return cls(params["limit"], params["deadline"], params["rate"], None if check_mode else params["progress_file"])

    def __enter__(self) -> Budget:
        if self._progress_file:
            # Progress is a courtesy: a full disk must not stop the run that would free it.
            with suppress(OSError):
                self._progress_fd = os.open(self._progress_file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        return self

    def __exit__(self, *exc_info: object) -> None:
        if self._progress_file and self._progress_fd is not None:
            os.close(self._progress_fd)
            with suppress(OSError):
                os.unlink(self._progress_file)

    def seconds_left(self) -> float:
        """Infinite without a deadline."""
        return max(0.0, self._end - time.monotonic())

    def allowed(self, wanted: int) -> int:
        """How many of `wanted` items the limit leaves room for."""
        return wanted if self.limit is None else max(0, min(wanted, self.limit - self.spent))

    def delay(self) -> float:
        """Seconds until the rate allows the next item."""
        return max(0.0, self._next_allowed - time.monotonic())

    def postpone(self, seconds: float) -> None:
        """Allow nothing for `seconds`, as a Retry-After header asks."""
        self._next_allowed = max(self._next_allowed, time.monotonic() + seconds)

    def expect(self, seconds: float) -> None:
        """An item took this long. Start none that the deadline would probably cut off, leaving its outcome unknown."""
        self._slowest = max(self._slowest, seconds)

    def exhausted(self) -> str | None:
        """`limit` or `deadline` if no further item may start, else None."""
        if not self.allowed(1):
            return "limit"
        return "deadline" if self.delay() + 2 * self._slowest >= self.seconds_left() else None

    def wait_until_allowed(self) -> str | None:
        """Sleep until the next item may start. Returns why it never may, or None."""
        stopped = self.exhausted()
        if not stopped and (delay := self.delay()):  # Even a sleep of no length gives up the processor.
            time.sleep(delay)
        return stopped

    def spend(self, count: int = 1) -> None:
        self.spent += count
        if self.rate:
            self._next_allowed = max(self._next_allowed, time.monotonic()) + count / self.rate

    def report(self, done: int, left: int) -> None:
        """Note progress in `progress_file`, at most twice a second, as one JSON object of fixed width."""
        if self._progress_fd is not None and time.monotonic() >= self._progress_due:
            self._progress_due = time.monotonic() + 0.5
            with suppress(OSError):
                os.pwrite(self._progress_fd, json.dumps({"done": done, "left": left}).ljust(64).encode(), 0)
