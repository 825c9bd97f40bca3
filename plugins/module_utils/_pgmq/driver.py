"""PGMQ as a driver of the queue engine."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from types import MappingProxyType
from typing import Any

from .._queues.census import Census, Look
from .._queues.export import Lines
from .._queues.runs.follow_up import Fates
from .._queues.runs.transfer import Transfer
from .census import take_census
from .files.export_lines import export_lines
from .flush import Flush
from .follow_up import follow_up
from .options import PgmqExport, PgmqFlush, PgmqInfo, PgmqReplay, PgmqRestore, Server
from .replay import Replay
from .restore import Restore
from .storage.receipt import Receipt


class PgmqDriver:
    unsupported: Mapping[str, str] = MappingProxyType({})

    def __init__(self, server: Server, seconds_left: Callable[[], float]) -> None:
        self._database = server.connect()
        self._database.stop_after(seconds_left())

    def close(self) -> None:
        self._database.close()

    def census(self, options: PgmqInfo, look: Look) -> Census:
        return take_census(self._database, options, look)

    def failures(self, options: PgmqExport) -> Generator[Lines, None, None]:
        return export_lines(self._database, options)

    def replay(self, options: PgmqReplay, check_mode: bool) -> Transfer:
        return Replay(self._database, options, check_mode)

    def flush(self, options: PgmqFlush, check_mode: bool) -> Transfer:
        return Flush(self._database, options, check_mode)

    def restore(self, options: PgmqRestore, check_mode: bool) -> Transfer:
        return Restore(self._database, options, check_mode)

    def follow_up(self, receipt: Mapping[str, Any]) -> Fates:
        return follow_up(self._database, Receipt.from_result(receipt))
