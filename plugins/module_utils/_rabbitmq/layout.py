"""Which queues belong together: a work queue, its delayed companion and its dead letters."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from .._common.errors import RecoveryError
from .._common.text import some
from .broker import OWN_PREFIX, Broker
from .message import Message
from .options import Params
from .unmapped import Finder

DELAYED, DEAD = ".DQ", ".XQ"
_MOST_WARNINGS = 10


class WorkQueue(NamedTuple):
    name: str
    delayed: str | None
    dead: tuple[str, ...]
    unmapped: tuple[str, ...]  # Further dead-letter queues, which are only counted.


class DeadLetters(NamedTuple):
    """A dead-letter queue, and the work queues of this task that it serves."""

    name: str
    owners: tuple[str, ...]
    mapped: bool  # Named in `dead_letters`, so that it may also hold the messages of queues that are not named.

    def origin(self, message: Message) -> str | None:
        """The work queue that the message died in. None if that cannot be told."""
        if not self.mapped:
            return self.owners[0]
        # A message that only waited out its TTL in a retry queue belongs to the queue that rejected it.
        deaths = sorted(message.deaths, key=lambda death: death.reason == "expired" and death.queue not in self.owners)
        for death in deaths:
            if death.queue not in (self.name, DELAYED, ""):
                return death.queue.removesuffix(DELAYED)
        return self.owners[0] if len(self.owners) == 1 else None


class Layout(NamedTuple):
    queues: list[WorkQueue]
    dead_letters: list[DeadLetters]

    @classmethod
    def find(cls, broker: Broker, params: Params) -> Layout:
        mapping = dead_letter_mapping(params)
        names = _work_queue_names(broker, params, mapping)
        named = {*(params["queues"] or ()), *mapping, *(owner for owners in mapping.values() for owner in owners)}
        queues, shared, finder = [], {}, Finder(broker, named)
        for name in names:
            require_queue(broker, name)
            dead = [source for source, owners in mapping.items() if name in owners]
            for source in dead:
                require_queue(broker, source)
                shared[source] = DeadLetters(source, mapping[source], mapped=True)
            if name + DEAD not in mapping and broker.counts(name + DEAD):
                dead.append(name + DEAD)
                shared[name + DEAD] = DeadLetters(name + DEAD, (name,), mapped=False)
            delayed = name + DELAYED if broker.counts(name + DELAYED) else None
            queues.append(WorkQueue(name, delayed, tuple(dead), tuple(finder.dead_letter_queues(name, dead))))
        queues = [queue._replace(unmapped=tuple(n for n in queue.unmapped if n not in shared)) for queue in queues]
        # A list of all queues has these too, and they are no work queues.
        unmapped = {name for queue in queues for name in queue.unmapped}
        dropped = {queue.name: queue.unmapped for queue in queues if not queue.dead and queue.name in unmapped}
        queues = [_with_further_dead_letters(queue, dropped) for queue in queues if queue.name not in dropped]
        return cls(queues, list(shared.values()))

    @property
    def names(self) -> list[str]:
        return [queue.name for queue in self.queues]

    @property
    def unmapped(self) -> dict[str, str]:
        """Each dead-letter queue that is only counted, with the first of its work queues."""
        return dict(sorted({name: queue.name for queue in reversed(self.queues) for name in queue.unmapped}.items()))

    def warnings(self, bare_is_usual: bool) -> list[str]:
        """About dead letters that a task leaves alone, or cannot find. A bare queue has no dead-letter queue."""
        return [
            f"{name!r} is a dead-letter queue of {owner!r}, and is left alone. To work on it, give "
            f"`dead_letters: {json.dumps({name: owner}, ensure_ascii=False)}`."
            for name, owner in list(self.unmapped.items())[:_MOST_WARNINGS]
        ] + ([] if bare_is_usual else self._without_dead_letters())

    def _without_dead_letters(self) -> list[str]:
        bare = [queue.name for queue in self.queues if not queue.dead and not queue.unmapped]
        advice = f"There is no <queue>{DEAD}. If there is one by another name, give it in dead_letters."
        return [f"No dead-letter queue is known for {some(bare)}. {advice}"] if bare else []


def dead_letter_mapping(params: Params) -> dict[str, tuple[str, ...]]:
    mapping = {}
    for source, value in (params["dead_letters"] or {}).items():
        owners = tuple(value) if isinstance(value, list) else (value,)
        if not owners or source in owners or not all(isinstance(name, str) and name for name in (source, *owners)):
            raise RecoveryError(
                f"dead_letters: {source!r} must map to the name of its work queue, or to a list of them, "
                "as in {orders.dlq: orders}. Quote a name that looks like a number."
            )
        mapping[source] = owners
    return mapping


def require_queue(broker: Broker, name: str) -> None:
    if broker.counts(name) is None:
        near = get_close_matches(name, broker.management.queue_names(), 1) if broker.management else []
        advice = f"Did you mean {near[0]!r}?" if near else "Check the name and the virtual host."
        raise RecoveryError(f"There is no queue {name!r} at {broker.connection.address}. {advice}")


def _work_queue_names(broker: Broker, params: Params, mapping: dict[str, tuple[str, ...]]) -> list[str]:
    if params["queues"] is not None:
        if params.get("all_queues"):
            raise RecoveryError("Give either queues or all_queues, not both.")
        for name in params["queues"]:
            if name in mapping or (name.endswith((DELAYED, DEAD)) and broker.counts(name[:-3])):
                owner = mapping[name][0] if name in mapping else name[:-3]
                raise RecoveryError(f"queues names work queues, and {name!r} is a companion of one. Give {owner!r}.")
        return _unique(params["queues"])
    if mapping and not params.get("all_queues"):
        return _unique(owner for owners in mapping.values() for owner in owners)
    if not params.get("all_queues", True):
        raise RecoveryError("No queue is named. Give queues, dead_letters, or `all_queues: true`.")
    if not broker.management:
        raise RecoveryError("AMQP cannot list queues. Name them in `queues`, or give management_url.")
    listed = broker.management.queue_names()
    companions = {name + suffix for name in listed for suffix in (DELAYED, DEAD)} | set(mapping)
    return [
        name
        for name in listed
        if name not in companions and not name.startswith(OWN_PREFIX) and broker.traits(name).type != "stream"
    ]


def _with_further_dead_letters(queue: WorkQueue, unmapped_of: Mapping[str, tuple[str, ...]]) -> WorkQueue:
    """What dies in a dead-letter queue counts for its work queue too."""
    found, ahead = [], list(queue.unmapped)
    while ahead:
        name = ahead.pop(0)
        if name not in found:
            found.append(name)
            ahead += unmapped_of.get(name, ())
    return queue._replace(unmapped=tuple(found))


def _unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
