"""Backups: a queue for each flush, whose messages each wrap an original and the name of its queue.

Wrapped, an original's TTL does not run out, and the broker does not check its `user_id`.
"""

from __future__ import annotations

import struct
from contextlib import suppress

from .._common.errors import RecoveryError
from .broker import Broker, own_queue
from .message import Message
from .properties import parse_properties

# The backup that takes a message when nothing can tell whether its copy arrived.
UNCERTAIN = "uncertain"

_FORMAT = b"outage.recovery backup 1\n"
_LENGTHS = struct.Struct(">BI")


def backup_queue(run_id: str) -> str:
    return own_queue("backup", run_id)


def make_backup(broker: Broker, queue: str) -> None:
    """Before 4.2, a crash can erase a queue that is under two seconds old, with the messages that it has confirmed."""
    broker.declare_own(queue)
    if broker.version < (4, 2) and not broker.ready(queue):
        broker.connection.sleep(2.5)


def wrap(message: Message, queue: str) -> bytes:
    name, properties = queue.encode(), message.properties.raw
    return b"".join((_FORMAT, _LENGTHS.pack(len(name), len(properties)), name, properties, message.body))


def unwrap(wrapper: Message) -> tuple[str, Message]:
    body, start = wrapper.body, len(_FORMAT) + _LENGTHS.size
    with suppress(struct.error, UnicodeError):
        name_length, properties_length = _LENGTHS.unpack_from(body, len(_FORMAT))
        middle, end = start + name_length, start + name_length + properties_length
        if body.startswith(_FORMAT) and end <= len(body):
            original = Message(wrapper.tag, False, parse_properties(body[middle:end]), body[end:])
            return body[start:middle].decode(), original
    raise RecoveryError("The backup holds a message that this version of outage.recovery did not put there.")
