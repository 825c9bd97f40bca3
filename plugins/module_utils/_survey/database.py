"""Read a PGMQ database for the survey."""

from __future__ import annotations

import os
from dataclasses import replace

from .._pgmq.driver import PgmqDriver
from .._pgmq.options import PgmqInfo
from .._postgres.connection import address_of, connection_string
from .census import options_of, read_queues
from .entries import Entry
from .queues import QueuesReading
from .reading import Reading

_CONNECT_SECONDS = 10


def read(entry: Entry) -> list[Reading]:
    options = options_of(entry, PgmqInfo)
    if entry.get("scan_limit") == 0:  # A flush or a restore, which need not tell failures from successes.
        options = replace(options, assume_status=True)
    conninfo = connection_string(vars(options))
    # Without a time-out, one silent server would stall the survey of the whole fleet for minutes.
    if "connect_timeout" not in conninfo and "PGCONNECT_TIMEOUT" not in os.environ:
        options = replace(
            options, connect_params={**(options.connect_params or {}), "connect_timeout": _CONNECT_SECONDS}
        )
    readings = read_queues(PgmqDriver, options, entry, address_of(conninfo))
    for reading in readings:
        reading.absent &= not options.dead_letters  # They must not go uncounted, whatever else the database has.
        if isinstance(reading, QueuesReading):
            _lower_names(reading)
    return readings


def _lower_names(reading: QueuesReading) -> None:
    """PGMQ ignores their case, and so must those who compare them with an inventory's."""
    reading.queues = {name.lower(): queue for name, queue in reading.queues.items()}
    reading.dead_letter_queues = {name.lower(): length for name, length in reading.dead_letter_queues.items()}
    reading.served_by = {name.lower(): list(map(str.lower, served)) for name, served in reading.served_by.items()}
    for queue in reading.queues.values():
        queue.unmapped = [name.lower() for name in queue.unmapped]
