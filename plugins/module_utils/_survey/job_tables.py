"""Read the job tables of a PostgreSQL database for the survey."""

from __future__ import annotations

from collections.abc import Callable

from .._common.errors import NotInstalled
from .._job_tables.driver import JobTablesDriver, connection_options
from .._jobs_options import JobServer, JobsInfo
from .._postgres.connection import address_of, connection_string
from .census import options_of, read_queues
from .entries import Entry
from .reading import Reading

_CONNECT_SECONDS = 10  # One silent server must not stall the survey of the whole fleet.


def read(entry: Entry) -> list[Reading]:
    options = options_of({"timeout": _CONNECT_SECONDS, **entry}, JobsInfo)
    address = address_of(connection_string(connection_options(JobServer.of(vars(options)))))
    return read_queues(_connect, options, entry, f"{address} job tables")


def _connect(server: JobServer, seconds_left: Callable[[], float]) -> JobTablesDriver:
    """Beside PGMQ's queues, each is named in full, so that a flush of PGMQ's `default` does not take Oban's too."""
    driver = JobTablesDriver(server, seconds_left, full_names=not (server.framework or server.schema))
    if driver.why_empty:
        driver.close()
        raise NotInstalled(driver.why_empty)
    return driver
