"""PGMQ as a driver of the queue engine. A host compiles what a task imports, so each operation imports its own code."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from types import MappingProxyType

from .._queues.census import Census, SurveyRequest
from .._queues.export import Lines
from .._queues.runs.follow_up import Fates
from .._queues.runs.transfer import Transfer
from .options import PgmqExport, PgmqFlush, PgmqInfo, PgmqReplay, PgmqRestore, Server


class PgmqDriver:
    unsupported: Mapping[str, str] = MappingProxyType({})

    def __init__(self, server: Server, seconds_left: Callable[[], float]) -> None:
        self._database = server.connect()
        self._database.stop_after(seconds_left())

    def close(self) -> None:
        self._database.close()

    def census(self, options: PgmqInfo, look: SurveyRequest) -> Census:
        from .census.taking import take_census

        return take_census(self._database, options, look)

    def failures(self, options: PgmqExport) -> Generator[Lines, None, None]:
        from .files.export_lines import export_lines

        return export_lines(self._database, options)

    def replay(self, options: PgmqReplay, check_mode: bool) -> Transfer:
        from .replay import Replay

        return Replay(self._database, options, check_mode)

    def flush(self, options: PgmqFlush, check_mode: bool) -> Transfer:
        from .flush import Flush

        return Flush(self._database, options, check_mode)

    def restore(self, options: PgmqRestore, check_mode: bool) -> Transfer:
        from .restore import Restore

        return Restore(self._database, options, check_mode)

    def follow_up(self, receipt: Mapping[str, str]) -> Fates:
        from .follow_up import follow_up
        from .storage.receipt import Receipt

        return follow_up(self._database, Receipt.from_result(receipt))
