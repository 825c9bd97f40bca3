"""What the kinds have in common that are a set of queues on a server which many hosts can reach."""

from __future__ import annotations

import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, TypeVar

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._queues.jobs.exclusions import REASONS
from ...module_utils._survey.entries import Entry, only
from ...module_utils._survey.queues import QueuesReading, literal_pattern
from ...module_utils._survey.reading import CauseDetail
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.outcome_counts import OutcomeCounts
from .._run.reading import read_entries
from .._run.run_state import digest
from .._run.sending import limit_of, note_stop, send
from .._run.settings import as_list
from .._run.state import Store
from .._text import counted
from .kind import GateLimit, StoreKind

Q = TypeVar("Q", bound=QueuesReading)
QUEUES = "recovery_queues"
RUN_ON: Options = {"run_on": {"choices": ["host", "controller"]}}
_ON_CONTROLLER = {"run_on": "controller"}
FLUSH_TARGETS = {"active-only": ("active",), "dead-only": ("archived",), "all": ("active", "archived")}
_MOST_CAUSES = 3  # That get a command of their own.
_LEFT_OUT = {
    **REASONS,
    "behind_in_flight": "an earlier message of the same FIFO group is in flight, which `keep_order: false` ignores",
    "unknown_outcome": "they were archived with no status, as after a bad deployment, and are replayed only when asked",
}


class Replay(NamedTuple):
    options: Entry  # For the module, without the audit options, `limit` and `canary`.
    identity: Entry  # Those of them that say which work it is.


class Flushing(NamedTuple):
    module: str
    restore_module: str
    counts: tuple[str, ...]  # The results that add up to what was flushed.
    undo_options: tuple[str, ...] = ()  # The keys of recovery_flush_options that go to `restore_module`.


@dataclass(frozen=True)
class FlushRequest:
    queues: list[str]
    target: str
    backup: bool
    options: Entry


class QueueKind(StoreKind[Q]):
    """An entry has `queues`, and may have `run_on`. Flush works on these kinds."""

    gate_limit = GateLimit("recovery_gate_max_failed_jobs", "failed jobs", 0)
    replay_module: ClassVar[str]
    flushing: ClassVar[Flushing]
    address_key: ClassVar[str]  # The key of an entry that the first of `shortcuts` gives. The second is QUEUES.

    def listed(self) -> list[Entry]:
        """For a first look without an inventory, one variable is an entry that runs on the controller."""
        settings = self.step.settings
        if not self._has_shortcut:
            return super().listed()
        settings.refuse_null(*self.shortcuts)
        queues = {"queues": as_list(settings.get(QUEUES))} if settings.text(QUEUES) else {"all_queues": True}
        return [*super().listed(), {self.address_key: settings.text(self.shortcuts[0]), **queues, **_ON_CONTROLLER}]

    @cached_property
    def _has_shortcut(self) -> bool:
        """An inventory may have a variable of that name for its own entries, which must not become one more."""
        settings, name = self.step.settings, self.shortcuts[0]
        if not settings.is_set(name) or settings.refers_to(self.variable, name):
            return False
        addresses = [entry[self.address_key] for entry in super().listed() if self.address_key in entry]
        return name in settings.typed or settings.get(name) not in addresses

    @abstractmethod
    def connection(self, entry: Entry) -> Entry:
        """The options that say where the server is, and `run_on`."""

    @abstractmethod
    def selection(self, entry: Entry) -> Entry:
        """The options, apart from the queues, in which two entries differ if they mean different work."""

    @abstractmethod
    def replays(self, store: Store[Q]) -> list[Replay]:
        """The calls of `replay_module`, for `store.own_parts` or else for all of the entry's queues."""

    @abstractmethod
    def flush_options(self) -> Options:
        """The keys that recovery_flush_options may have."""

    def queue_name(self, typed: str) -> str:
        """As readings and checked entries spell it."""
        return typed

    @abstractmethod
    def to_flush(self, entry: Entry, queues: Sequence[str]) -> Entry | None:
        """What to read for a flush: the entry without its filters. None if it has none of the queues."""

    def seen_by_flush(self, reading: Q, request: FlushRequest | None) -> Q:
        """Only the named queues, with what is to be flushed as the backlog. An undo has no request."""
        queues = only(reading.queues, *(request.queues if request else ()))
        places = FLUSH_TARGETS[request.target] if request else ()
        backlog = sum(getattr(queue, place) for queue in queues.values() for place in places)
        kept = only(vars(reading), "time", "address", "instance", "backups", "decisions")
        return self.reading_type(**kept, queues=queues, backlog=backlog)

    def flush_defaults(self, store: Store[Q], request: FlushRequest) -> Entry:
        """Options of the flush module that make the target mean the same as on other kinds."""
        return {}

    def left_by_flush(self, store: Store[Q]) -> dict[str, int]:
        """The named queues' dead letters that stay until their own queue is named, by that queue."""
        return {}

    def flush_layout(self, entry: Entry) -> Entry:
        """What the flush module needs of an entry besides its connection."""
        return {}

    def to_restore(self, entry: Entry) -> Entry:
        """What to read for an undo, so that the reading has all `backups`."""
        return {**self.connection(entry), "queues": []}

    def checked(self, entry: Entry, where: str) -> Entry:
        if entry.get("run_on", "host") not in RUN_ON["run_on"]["choices"]:
            raise RecoveryError(f"{where}.run_on must be host or controller.")
        if not isinstance(entry.get("dead_letters", {}), dict):
            raise RecoveryError(f"{where}.dead_letters must map each dead-letter queue to the queue that it serves.")
        return entry

    def identify(self, index: int, entry: Entry, reading: Q) -> Store[Q]:
        name = self.store_name(index, reading, entry.get("queues", ["all queues"]))
        store = Store(self.name, name, index, reading, on_controller=entry.get("run_on") == "controller")
        store.connection = {
            key: f"{self.variable}[{index}]['{key}']" for key in self.connection(entry) if key != "run_on"
        }
        store.entry_keys = list(entry)
        if self._has_shortcut and index == max(self.entries):
            store.connection = {self.address_key: self.shortcuts[0]}
        if reading.error:
            reading.error = reading.error.replace("`delegate_to: localhost`", "`run_on: controller` in its entry")
        if self._overrides.get("dead_letters") == {}:  # This run is to leave them alone, so they do not fail it.
            reading.queues = {name: queue for name, queue in reading.queues.items() if "unmapped" not in queue.left_out}
            reading.add_up(reading.queues)
        if reading.instance:
            store.parts = sorted(reading.queues)
            store.selects = f"{self.name} {reading.instance} {digest(self.selection(entry))}"
            store.shared_as = f"{store.selects} {store.parts}"
        return store

    def store_name(self, index: int, reading: Q, queues: Sequence[str]) -> str:
        return (reading.address or f"{self.variable}[{index}]") + (f" ({', '.join(queues)})" if queues else "")

    def keep_parts(self, store: Store[Q], parts: list[str]) -> None:
        note = f"{some([name for name in store.parts if name not in parts])} counted with another entry"
        store.own_parts = parts
        for reading in filter(None, (store.before, store.after)):
            reading.add_up(parts)
            reading.notes = list(dict.fromkeys([*reading.notes, note]))
        store.has_work &= bool(store.before.replayable)

    def plan(self, stores: Sequence[Store[Q]]) -> None:
        for store in stores:
            if not only(self.entries[store.index], "queues", "all_queues"):
                raise RecoveryError(f"{self.variable}[{store.index}] must give `queues`, or `all_queues: true`.")
            store.has_work = bool(store.before.replayable)

    def audit_options(self, operation: str, identity: Entry) -> Entry:
        """Who and why, and an id that is the same for the same operation, from whichever host and however often."""
        settings = self.step.settings
        run_id = settings.text("recovery_run_id")
        return {
            "operator": settings.operator,
            **({"reason": settings.reason} if settings.reason else {}),
            **({"run_id": f"{run_id}-{operation}-{digest(identity)[:8]}"} if run_id else {}),
        }

    def recover(self, store: Store[Q]) -> None:
        canary, limit = (
            self.step.settings.count("recovery_canary"),
            limit_of(self.step, store, self.entries[store.index]),
        )
        store.replay_started = time.time()
        for replay in self.replays(store):
            args = {**self.audit_options("replay", replay.identity), **replay.options}
            args.update({} if canary is None else {"canary": canary})
            args.update({} if limit is None else {"limit": limit - store.done.delivered})
            self._replay(store, args)

    def _replay(self, store: Store[Q], args: Entry) -> None:
        result = send(self.step, store, self.replay_module, args, counted="replayed")
        note_stop(store, result)
        if result.get("replayed") is not None:
            store.done.delivered += result["replayed"]
            store.done.excluded += result.count("excluded")
            store.found = (store.found or 0) + sum(map(result.count, ("replayed", "excluded", "remaining")))
            store.receipts += [result["receipt"]] if result.get("receipt") else []
            store.actions.append(f"{result['replayed']} replayed")
            store.excluded = dict(Counter(store.excluded) + Counter(result["excluded"]))
        if result.get("canary") == "failed":
            store.needs_new_run_id = "run_id" in args
            # The module's own words are for a task, which can go on with the same run_id.
            store.errors[-1:] = [f"The canary failed, so the rest were not replayed. {result.get('canary_detail', '')}"]
            raise RecoveryError(store.errors[-1])
        result.require()
        if result.get("run_id") and not result.get("stopped") and not store.found and store.before.replayable:
            store.needs_new_run_id = True
            store.actions.append(f"run {result['run_id']} has finished, so these jobs need a new recovery_run_id")

    def follow_up(self, store: Store[Q]) -> None:
        entry = {**self.to_read(self.entries[store.index]), "receipts": store.receipts}
        (reading,) = read_entries(self.step, [(self.name, entry)], store.on_controller)[0]
        if not isinstance(reading, QueuesReading):
            raise RecoveryError(str(reading.error))
        store.follow_up = reading.follow_up

    def count_outcomes(self, store: Store[Q]) -> OutcomeCounts:
        counts, found = replace(store.done), max(store.found or 0, store.before.backlog)
        counts.delivered -= store.follow_up.failed_again if store.follow_up else 0
        since = store.after.backlog - counts.excluded if store.after else 0  # With jobs that have failed meanwhile.
        counts.remaining = max(0, found - counts.total, since)
        return counts

    def remarks(self, store: Store[Q]) -> list[str]:
        left_out = self.left_out(store) | Counter(store.excluded)
        reasons = [
            f"{counted(count, 'job')} left out, because {_LEFT_OUT.get(why, why)}" for why, count in left_out.items()
        ]
        return reasons + store.latest.notes

    def left_out(self, store: Store[Q]) -> Counter[str]:
        queues = [queue for name, queue in store.latest.queues.items() if name in (store.own_parts or store.parts)]
        return sum((Counter(queue.left_out) for queue in queues), Counter[str]())

    def can_move(self, store: Store[Q]) -> bool:
        return bool(store.latest.replayable)

    def replay_alone(self, host: str, store: Store[Q], commands: Commands, **options: object) -> str:
        """A command that recovers only this store, with these options in its entry."""
        options = {**commands.safeguards_of[host].get("recovery_replay_options", {}), **options}
        return commands.recover(limit=host, recovery_store=store.name, recovery_replay_options=options)

    def replay_cause(self, hosts: Sequence[str], store: Store[Q], cause: CauseDetail, commands: Commands) -> list[str]:
        return [self.replay_alone(hosts[0], store, commands, **(cause.selects or {}))]

    def advise(self, host: str, store: Store[Q], commands: Commands) -> Iterator[Advice]:
        queues = store.latest.queues
        stalled = [name for name, queue in queues.items() if queue.stalled]
        if stalled:
            why = f"Start the workers of {some(stalled, 3)} in {store.name}, or add more: messages wait there unread"
            yield Advice("stalled", why, [], first=True)
        poisoned = [name for name, queue in queues.items() if queue.poison]
        if poisoned:
            why = (
                f"Read the log of the workers of {some(poisoned, 3)} in {store.name}: "
                "they take the same messages again and again, and never finish them"
            )
            yield Advice("poison", why, [])
        yield from self.advise_on_causes(host, store, commands)

    def advise_on_causes(self, host: str, store: Store[Q], commands: Commands) -> Iterator[Advice]:
        errors: Counter[str] = Counter()
        for queue in store.latest.queues.values():
            errors.update({failure.error: failure.count for failure in queue.failures if queue.replayable})
        # In the place of the entry's own pattern, a cause could select more than that does.
        if errors and max(errors.values()) < store.latest.backlog and "error_match" not in store.entry_keys:
            for error, count in errors.most_common(_MOST_CAUSES):
                why = f"Replay only the {counted(count, 'job')} of {store.name} that failed with: {error}"
                yield Advice(
                    "replay_cause",
                    why,
                    [self.replay_alone(host, store, commands, error_match=literal_pattern(error))],
                    last=True,
                )
