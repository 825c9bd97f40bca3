"""Read the job frameworks of a Redis database for the survey."""

from __future__ import annotations

from .._jobs_options import JobServer, JobsInfo
from .._redis_jobs.driver import RedisDriver
from .._redis_jobs.server import address_of
from .census import options_of, read_queues
from .entries import Entry
from .reading import Reading

_ANSWER_SECONDS = 15  # One silent server must not stall the survey of the whole fleet.


def read(entry: Entry) -> list[Reading]:
    options = options_of({"timeout": _ANSWER_SECONDS, **entry}, JobsInfo)
    return read_queues(RedisDriver, options, entry, address_of(JobServer.of(vars(options))))
