"""Which entries failed in earlier runs, so that they do not starve the ones behind them.

This only orders the work. A lost or unwritable file loses no entry, so its errors are not the run's.
"""

from __future__ import annotations

import os
import time
from collections.abc import Container
from contextlib import suppress

from ..._common.directory import Directory
from ..listing.names import FAILURES

FAILURE_KEY_SIZE = 8


class Failures:
    """On disk, a line for each failure: the start of the entries' digest in hex, and the time in seconds."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._times: dict[bytes, float] = {}
        self._stale = False
        with suppress(OSError):
            for line in directory.lines(FAILURES):
                with suppress(ValueError):
                    key, seconds = line.decode().split()
                    if float(seconds) > 0:  # Anything else, NaN too, would upset the order.
                        self._times[bytes.fromhex(key)[:FAILURE_KEY_SIZE]] = float(seconds)

    def __bool__(self) -> bool:
        return bool(self._times)

    def last(self, key: bytes) -> float:
        """0 if they never failed."""
        return self._times.get(key, 0.0)

    def add(self, key: bytes) -> None:
        self._stale |= key in self._times
        self._times[key] = time.time()
        access = self._directory.access_beside()
        with suppress(OSError), self._directory.opened(FAILURES, os.O_WRONLY | os.O_APPEND, access) as fd:
            os.write(fd, self._line(key))

    def put_behind(self, key: bytes, earlier: bytes) -> None:
        """These entries wait for the earlier ones, so they count as having failed when those did."""
        if self.last(earlier) > self.last(key):
            self._times[key] = self._times[earlier]

    def forget(self, key: bytes) -> None:
        self._stale |= self._times.pop(key, None) is not None

    def keep_only(self, keys: Container[bytes]) -> None:
        for key in [key for key in self._times if key not in keys]:
            self.forget(key)

    def tidy(self) -> None:
        with suppress(OSError):
            if not self._times:
                self._directory.remove(FAILURES)
            elif self._stale:
                self._directory.replace(FAILURES, map(self._line, self._times))

    def _line(self, key: bytes) -> bytes:
        return f"{key.hex()} {self._times[key]:.6f}\n".encode()
