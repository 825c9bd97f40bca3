"""The connection, logs and locks of one task."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from ..._common.errors import Stopped
from ..._queues.celery_results import CeleryResults
from ..._queues.runs.run import Run
from ..options import Moving, Server
from ..protocol.dead_letter import DeadLetter
from ..protocol.delivery import Delivery
from ..server.broker import Broker
from ..storage.locks import Locks
from ..storage.logs import Logs
from ..storage.run_log import RunLog
from .routes import Routes


class Session:
    def __init__(self, broker: Broker, server: Server, seconds_left: Callable[[], float]) -> None:
        self.broker, self.seconds_left = broker, seconds_left
        self.logs = Logs(broker)
        self.locks = Locks(broker, seconds_left)
        self.routes = Routes(broker, self.logs)
        self.use_last_delivery = isinstance(server, Moving) and server.use_last_delivery
        self.results = CeleryResults(server.result_backend, server.timeout) if server.result_backend else None
        self.may_repeat = 0
        self.set_aside = 0
        self._runs: dict[str, RunLog] = {}

    def close(self) -> None:
        self.broker.connection.close()
        if self.results:
            self.results.close()

    def read(self, message: Delivery) -> DeadLetter:
        return DeadLetter(message, self.results)

    @cached_property
    def usable_logs(self) -> Logs | None:
        return None if self.logs.missing_right else self.logs

    def run_log(self, run_id: str) -> RunLog:
        """Not read yet, unless this task has done that."""
        if run_id not in self._runs:
            self._runs[run_id] = RunLog(self.logs, Run(run_id))
        return self._runs[run_id]

    def stop_at_deadline(self) -> None:
        if not self.seconds_left():
            raise Stopped("deadline")
