"""The driver for a URL. A host compiles only the one that it needs."""

from __future__ import annotations

from collections.abc import Callable

from ._jobs_options import JobServer
from ._queues.operations import AnyDriver


def connect(server: JobServer, seconds_left: Callable[[], float]) -> AnyDriver:
    if server.is_redis:
        from ._redis_jobs.driver import RedisDriver

        return RedisDriver(server, seconds_left)
    from ._job_tables.driver import JobTablesDriver

    return JobTablesDriver(server, seconds_left)
