"""The job frameworks on Redis and Valkey, as a driver of the queue engine."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping
from typing import Any

from .._common.text import printable
from .._jobs_options import JobServer, JobsExport, JobsFlush, JobsInfo, JobsReplay, JobsRestore
from .._queues.census import Census, SurveyRequest
from .._queues.export import Exported
from .._queues.runs.follow_up import Fates
from .._queues.runs.transfer import Transfer
from .census import CensusTaker
from .follow_up import Receipt, follow_up
from .layout import FRAMEWORKS, Layout
from .moving.flush import Flush
from .moving.replay import Replay
from .moving.restore import Restore
from .server import Server

_UNSUPPORTED = {
    "dead_letters": "each framework on Redis has its own place for failed jobs",
    "header_match": "jobs on Redis have no headers",
    "header_patch": "jobs on Redis have no headers",
    "unwrap": "the frameworks on Redis keep a failed job without a wrapper",
    "session_role": "Redis has no roles. `login_user` names its user",
    "schema": "Redis has no schemas. `prefix` names the start of a framework's keys",
}


class RedisDriver:
    def __init__(self, server: JobServer, seconds_left: Callable[[], float]) -> None:
        framework = FRAMEWORKS.get(server.framework or "")
        self.unsupported: Mapping[str, str] = {**_UNSUPPORTED, **(framework.cannot if framework else {})}
        self._server, self._seconds_left = Server(server), seconds_left

    def close(self) -> None:
        self._server.close()

    def census(self, options: JobsInfo, look: SurveyRequest) -> Census:
        return CensusTaker(self._server, options, look).take()

    def failures(self, options: JobsExport) -> Generator[Exported, None, None]:
        layout = Layout(self._server, options, None if options.all_queues else options.queues or [])
        layout.require()
        for place in layout.failure_sets():
            for dummy, job in place.owner.failed_jobs(place):
                if layout.is_meant(place.owner, job.queue):
                    yield Exported(job, layout.label(place.owner, job.queue), printable(place.key))

    def replay(self, options: JobsReplay, check_mode: bool) -> Transfer:
        return Replay(self._server, options, self._seconds_left)

    def flush(self, options: JobsFlush, check_mode: bool) -> Transfer:
        return Flush(self._server, options, self._seconds_left)

    def restore(self, options: JobsRestore, check_mode: bool) -> Transfer:
        return Restore(self._server, options, self._seconds_left)

    def follow_up(self, receipt: Mapping[str, Any]) -> Fates:
        return follow_up(self._server, Receipt(**receipt))
