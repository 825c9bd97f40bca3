"""The names of all that the collection keeps in a broker."""

from __future__ import annotations

import hashlib

from ..server.routing import OWN_PREFIX

UNCERTAIN = "uncertain"  # The run whose backup takes a message when nothing can tell whether its copy arrived.
INDEX = f"{OWN_PREFIX}log.index"


def own_name(purpose: str, name: str) -> str:
    """Within AMQP's 255 bytes."""
    raw = name.encode("utf-8", "backslashreplace")
    plain = len(raw) <= 200 and name.isprintable()
    return f"{OWN_PREFIX}{purpose}.{name if plain else hashlib.sha256(raw).hexdigest()}"


def run_log(run_id: str) -> str:
    return own_name("log.run", run_id)


def backup_log(run_id: str) -> str:
    return own_name("log.backup", run_id)


def queue_lock(queue: str) -> str:
    return own_name("busy.queue", queue)


def run_lock(run_id: str) -> str:
    return own_name("busy.run", run_id)


LOOKING_LOCK = own_name("busy", "looking")
