"""Finding the frameworks of a database and their queues, without blocking the server."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .._common.errors import RecoveryError
from .._common.text import printable, some
from .._jobs_options import JobServer
from .frameworks.bullmq import BullMQ
from .frameworks.celery import Celery
from .frameworks.dramatiq import Dramatiq
from .frameworks.installation import FailureSet, Installation
from .frameworks.rq import RQ
from .frameworks.sidekiq import Sidekiq
from .server import Server, literal
from .storage import OWN

FRAMEWORKS: dict[str, type[Installation]] = {one.name: one for one in (Sidekiq, BullMQ, RQ, Dramatiq, Celery)}
# Every telling key has one of these. It spares the millions of other keys the frameworks' slower patterns.
_MAY_TELL = re.compile(
    r"(?:queues|dead|retry|schedule|processes|:(?:meta|id|dependencies|failed|unsuccessful)|\.msgs|\.XQ)$"
    r"|:failed:|:workers:|:__|_kombu"
)


class Layout:
    def __init__(self, server: Server, options: JobServer, named: Sequence[str] | None) -> None:
        """Without `named`, all queues are meant."""
        self._server, self._options, self._named = server, options, named
        self.installations = _find(server, options)
        self._assumed: set[str] = set()
        for one in self.installations:
            if not one.lists_empty_queues:
                one.queues.update(filter(None, (self._unclaimed(one, name) for name in named or ())))

    def is_meant(self, owner: Installation, queue: str) -> bool:
        return self._named is None or any(name in self._named for name in _names(owner, queue))

    def queues_of(self, owner: Installation) -> list[str]:
        return sorted(queue for queue in owner.queues if self.is_meant(owner, queue))

    def failure_sets(self) -> list[FailureSet]:
        if self._named is not None and not self._named:
            return []
        return [place for one in self.installations for place in one.failure_sets(self.queues_of(one))]

    def label(self, owner: Installation, queue: str) -> str:
        """The shortest name that no other queue has."""
        others = [_names(one, queue) for one in self.installations if one is not owner and queue in one.queues]
        return printable(next(name for name in _names(owner, queue) if not any(name in taken for taken in others)))

    def add_queues_of_failures(self) -> None:
        """A queue can be known only from the failed jobs that name it."""
        for place in self.failure_sets():
            if place.queue is None:
                place.owner.queues.update(job.queue for entry, job in place.owner.failed_jobs(place))

    def faults(self) -> list[str]:
        """Why what was asked for is not there."""
        options, address = self._options, self._server.address
        if not self.installations:
            what = options.framework or "job framework"
            where = f" under the prefix {options.prefix!r}" if options.prefix else ""
            empty = "" if self._server.ask("DBSIZE") else " The database is empty."
            return [f"No {what} was found at {address}{where}.{empty} Check the url and the number of its database."]
        missing = self._missing()
        if missing:
            self.add_queues_of_failures()
            missing = self._missing()
        known = some(sorted(self.label(one, queue) for one in self.installations for queue in one.queues)) or "none"
        return [f"There is no queue {some(missing)} at {address}. Its queues are: {known}."] if missing else []

    def require(self) -> None:
        if faults := self.faults():
            raise RecoveryError(faults[0])

    def warnings(self) -> list[str]:
        """A named queue of a framework that has no keys for an empty one may be misspelt."""
        return [
            f"There is no key of a queue {queue!r}. It counts as an empty queue of {one.name}, but check its name."
            for one in self.installations
            for queue in sorted(one.queues & self._assumed)
        ]

    def _missing(self) -> list[str]:
        known = {name for one in self.installations for queue in one.queues for name in _names(one, queue)}
        return [name for name in self._named or () if name not in known]

    def _unclaimed(self, owner: Installation, name: str) -> str | None:
        if name not in self._missing():
            return None
        queue = name.rpartition(":")[2]
        if name not in _names(owner, queue):
            return None
        self._assumed.add(queue)
        return queue


def _names(owner: Installation, queue: str) -> tuple[str, str, str]:
    return queue, f"{owner.name}:{queue}", f"{owner.name}:{owner.prefix}:{queue}"


def _find(server: Server, options: JobServer) -> list[Installation]:
    if options.framework is not None and options.framework not in FRAMEWORKS:
        raise RecoveryError(f"{options.framework} keeps its jobs in PostgreSQL, and the url is that of Redis.")
    kinds = [FRAMEWORKS[options.framework]] if options.framework else list(FRAMEWORKS.values())
    only = options.prefix and options.prefix.removesuffix(":")
    patterns = kinds[0].patterns if options.framework else ("*",)
    found: dict[tuple[str, str], Installation] = {}
    with_parents: set[str] = set()
    for pattern in patterns:
        for page in server.scan("SCAN", pattern=literal(only or "") + pattern):
            for key in filter(_MAY_TELL.search, page):
                for kind in () if key.startswith(OWN) else kinds:
                    if kind.name not in with_parents and kind.shows_a_parent(server, key):
                        with_parents.add(kind.name)
                    match = kind.telling_key.fullmatch(key)
                    prefix = (match and match["prefix"]) or ""
                    if match and only in (None, prefix.removesuffix(":")):
                        one = found.get((kind.name, prefix)) or kind(server, prefix)
                        if one.claim(key, match.groupdict().get("queue")):
                            found[kind.name, prefix] = one
    for one in found.values():
        one.may_have_parents = one.name in with_parents
    return [found[name] for name in sorted(found)]
