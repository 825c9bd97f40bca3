"""Read a RabbitMQ broker for the survey."""

from __future__ import annotations

from .._rabbitmq.driver import RabbitmqDriver
from .._rabbitmq.options import RabbitmqInfo, Server
from .._rabbitmq.protocol.address import Address
from .census import options_of, read_queues
from .entries import Entry
from .reading import Reading

_ANSWER_SECONDS = 15  # One silent broker must not stall the survey of the whole fleet.


def read(entry: Entry) -> list[Reading]:
    options = options_of({"timeout": _ANSWER_SECONDS, **entry}, RabbitmqInfo)
    address = Address.of(Server.of(vars(options)))
    return read_queues(RabbitmqDriver, options, entry, f"{address.endpoint}/{address.vhost.removeprefix('/')}")
