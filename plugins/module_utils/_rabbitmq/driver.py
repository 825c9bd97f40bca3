"""RabbitMQ as a driver of the queue engine."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from types import MappingProxyType
from typing import Any

from .._queues.census import Census, SurveyRequest
from .._queues.export import Exported
from .._queues.runs.follow_up import Fates
from .._queues.runs.transfer import Transfer
from .census import take_census
from .finding.finder import find_layout
from .moving.session import Session
from .moving.sources import locked_for_a_look, look
from .options import RabbitmqExport, RabbitmqFlush, RabbitmqInfo, RabbitmqReplay, RabbitmqRestore, Server
from .server.broker import Broker
from .storage.names import LOOKING_LOCK


class RabbitmqDriver:
    """A host compiles what is imported anew for each task, so each operation imports its own code."""

    unsupported: Mapping[str, str] = MappingProxyType({})

    def __init__(self, server: Server, seconds_left: Callable[[], float]) -> None:
        self._broker = Broker(server, seconds_left)
        self._session = Session(self._broker, server, seconds_left)

    def close(self) -> None:
        self._session.close()

    def census(self, options: RabbitmqInfo, look: SurveyRequest) -> Census:
        # Queues that are named can be counted without the management API.
        self._broker.use_management(required=options.queues is None and not options.dead_letters)
        return take_census(self._session, options, look)

    def failures(self, options: RabbitmqExport) -> Generator[Exported, None, None]:
        session = self._session
        self._broker.use_management()
        session.locks.acquire(LOOKING_LOCK, options.timeout)
        layout = find_layout(session, options, options.all_queues, samples=True)
        for name, source in layout.failures.items():
            with locked_for_a_look(session, name):
                counts = self._broker.sure_counts(name)
                with closing(look(session, name, counts.ready if counts else 0)) as messages:
                    for letter in map(session.read, messages):
                        origin = layout.origin(letter, source).queue
                        if layout.is_ours(origin or "", source) or (source.owners and not origin):
                            yield Exported(letter, origin, name)

    def replay(self, options: RabbitmqReplay, check_mode: bool) -> Transfer:
        from .replay import Replay

        self._broker.use_management()
        return Replay(self._session, options, check_mode)

    def flush(self, options: RabbitmqFlush, check_mode: bool) -> Transfer:
        from .flush import Flush

        self._broker.use_management()
        return Flush(self._session, options, check_mode)

    def restore(self, options: RabbitmqRestore, check_mode: bool) -> Transfer:
        from .restore import Restore

        self._broker.use_management()
        return Restore(self._session, options, check_mode)

    def follow_up(self, receipt: Mapping[str, Any]) -> Fates:
        from .follow_up import Receipt, follow_up

        self._broker.use_management(required=False)
        return follow_up(self._session, Receipt(**receipt))
