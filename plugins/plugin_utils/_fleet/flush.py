"""Flush. From the inventory it takes only where the queues are, and never what to remove."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._queues.runs.run import new_run_id
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.queues import QueueReading, QueuesReading
from ...module_utils._survey.reading import Reading
from .._kinds.kind import StoreKind
from .._kinds.queues import QueueKind, mapping_for
from .._report.model import Report
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options, check_entry
from .._run.run_state import digest
from .._run.scope import CAUSE, DEAD_LETTERS, OPTIONS, SEARCH, STORE
from .._run.settings import as_list
from .._run.state import HostState, QueueStore, Store
from .._text import counted, few
from .queue_playbook import QueuePlaybook

_FOR_RECOVER = ("recovery_limit", "recovery_canary", OPTIONS, DEAD_LETTERS)
_QUEUES = "recovery_flush_queues"
_FLUSHED = ("flushed_active", "flushed_dead")
_FAILURES = "dead-only"
_TARGETS = {"active-only": ("active",), _FAILURES: ("archived",), "all": ("active", "archived")}
_SET_HERE = ("queues", "all_queues", "dead_letters", "target", "backup", "run_id", "reason", "operator")


@dataclass(frozen=True)
class _Request:
    queues: list[str]
    target: str
    backup: bool
    options: Entry


class Flush(QueuePlaybook):
    name = "flush"
    outcomes = ("flushed", "restored", "excluded", "remaining")
    narrowed_by = (STORE, SEARCH, CAUSE)

    @cached_property
    def _request(self) -> _Request:
        """With the queues as they were typed. A cause or a search finds its own, among the failures."""
        settings, filters = self.step.settings, self.scope.filters
        settings.refuse_null(_QUEUES, "recovery_flush_target")
        queues = settings.get(_QUEUES)
        target = settings.get("recovery_flush_target") or (_FAILURES if filters else None)
        if target not in _TARGETS or not (queues or (queues is None and filters and target == _FAILURES)):
            raise RecoveryError(
                "Say what to flush: recovery_flush_queues is a list of queues, and recovery_flush_target one of "
                f"{', '.join(_TARGETS)}. Among failed jobs, {CAUSE} or {SEARCH} is enough. Nothing was changed."
            )
        backup = settings.switch("recovery_flush_backup", default=True)
        return _Request(as_list(queues or []), target, backup, settings.mapping("recovery_flush_options"))

    def _wanted(self, kind: QueueKind) -> list[str]:
        return sorted(set(map(kind.driver.queue_name, self._request.queues)))

    def to_read(self, kind: StoreKind[Any]) -> dict[int, Entry]:
        if not isinstance(kind, QueueKind):
            return {}
        if self.scope.filters:  # It is to take what a survey shows.
            return super().to_read(kind)
        places = {index: only(entry, "queues", "all_queues", "dead_letters") for index, entry in kind.entries.items()}
        return {index: {**kind.server_entry(index), **place} for index, place in places.items()}

    def identify(self, kind: StoreKind[Any], index: int, reading: Reading) -> Store[Reading]:
        """As flush sees it: its backlog is the messages in the places that were named."""
        store = super().identify(kind, index, reading)
        if reading.error or not isinstance(kind, QueueKind) or not isinstance(store, QueueStore):
            return store
        reading = store.before
        names = self._wanted(kind) or [name for name, queue in reading.queues.items() if queue.backlog]
        for name in _full_names(self._request.queues, reading.queues):
            self.step.state.choices[f"{_QUEUES} {name}"] = name
        store.before = seen = _named_part(reading, names, self._request.target)
        if self.scope.filters:
            seen.add_up(seen.queues)
            seen.replayable, seen.unknown = None, [] if self._request.queues else reading.unknown
            seen.matches = [match for match in reading.matches if match.place in seen.queues]
        store.name, store.parts = kind.store_name(index, reading, list(seen.queues)), sorted(seen.queues)
        store.has_work = bool(seen.queues)
        filters = self._filters(kind, index) or ""
        store.shared_as, store.selects = f"{kind.name} {reading.instance} {store.parts} {digest(filters)}", None
        return store

    def _filters(self, kind: QueueKind, index: int) -> Entry:
        """With a cause or a search, the entry's own filters hold too, as they did in the survey that showed it."""
        keys = (key for key in _options_of(kind) if key in kind.driver.info)
        return only(kind.entries[index], *keys) if self.scope.filters else {}

    def prepare(self, state: HostState) -> None:
        for name in sorted(self.step.settings.typed.intersection(_FOR_RECOVER)):
            raise RecoveryError(
                f"{name} does not narrow a flush. Its filters and `limit` go in recovery_flush_options."
            )
        for store in state.stores:
            check_entry(self._request.options, _options_of(self.queue_kinds[store.kind]), "recovery_flush_options")
            for key in only(self._request.options, *self.scope.filters):
                raise RecoveryError(f"recovery_flush_options has `{key}`, which {SEARCH} or {CAUSE} gives already.")

    def missing(self, stores: Sequence[QueueStore]) -> str | None:
        found = {(store.kind, part) for store in stores for part in store.parts}
        missing = [
            typed
            for typed in self._request.queues
            if not any((name, kind.driver.queue_name(typed)) in found for name, kind in self.queue_kinds.items())
        ]
        if not missing:
            return None
        known = (name for state in self.step.fleet() for key, name in state.choices.items() if key.startswith(_QUEUES))
        full = _full_names(missing, known)
        return f"the queue {some(sorted(missing))}" + (f". Give its full name: {some(full)}" if full else "")

    def work_on(self, kind: QueueKind, store: QueueStore) -> None:
        step, request = self.step, self._request
        args = {**self._filters(kind, store.index), **request.options}
        args.update(queues=store.parts, target=request.target, backup=request.backup)
        args.update(kind.audit_options("flush", {**kind.selection(args), **only(args, "queues", "target")}))
        entry = kind.entries[store.index]
        args.update({"dead_letters": mapping_for(entry, store.parts)} if entry.get("dead_letters") else {})
        args = {**only(only(entry, *kind.driver.selects_by), *kind.driver.flush), **args}
        if request.backup and not step.check_mode and (store.before.backlog or self.scope.filters):
            # Named and shown beforehand, so that a flush that is killed can be undone as well.
            store.undo_run_id = args.setdefault("run_id", new_run_id("flush"))
            step.say(f"to undo this: {Commands(step, [step.state]).undo(args['run_id'])}")
        result = self.call(kind, store, "flush", args)
        if result.get("found") is None:
            return
        store.found = result["found"]
        store.done.flushed, store.done.excluded = sum(map(result.count, _FLUSHED)), result.count("excluded")
        store.undo_run_id = result["run_id"] if result["backup"] == "kept" and not step.check_mode else None
        if store.before.backlog and not store.found and step.settings.text("recovery_run_id"):
            store.actions.append("nothing was selected. If this id was used before, give a new recovery_run_id")
        if not request.backup:
            store.actions.append("no backup is kept")
        for name, count in store.before.dead_letter_queues.items():
            store.found = (store.found or 0) + count
            store.done.excluded += count
            store.actions.append(f"{counted(count, 'dead letter')} left on {name}, which was not named")

    def advise(self, report: Report, fleet: Sequence[HostState], commands: Commands) -> Iterator[Advice]:
        flushed: dict[str, list[str]] = {}
        for dummy, one in report.stores():
            if one.undo_run_id:
                flushed.setdefault(one.undo_run_id, []).append(one.name)
        for run_id, names in flushed.items():
            yield Advice("undo", f"Undo the flush of {few(names)}", [commands.undo(run_id)])
        for state in fleet:
            for store in (one for one in state.queue_stores if one.handled and not one.errors):
                yield from self._advise_on_left(store, commands)

    def _advise_on_left(self, store: QueueStore, commands: Commands) -> Iterator[Advice]:
        kind = self.queue_kinds[store.kind]
        for name, count in store.before.dead_letter_queues.items():
            command = commands.playbook(
                "flush",
                *(["--check"] if self.step.check_mode else []),
                recovery_flush_queues=[name] if "," in name else name,
                recovery_flush_target=_FAILURES,
                recovery_flush_options=self._request.options or None,
                recovery_search=self.scope.search,
                **commands.only(kind.store_name(store.index, store.before, [name])),
            )
            yield Advice(
                "flush_dead_letters", f"Flush {name} too, which holds {counted(count, 'dead letter')}", [command]
            )


def _options_of(kind: QueueKind) -> Options:
    """The keys that recovery_flush_options may have."""
    return without(kind.driver.flush, *_SET_HERE, *kind.driver.server)


def _full_names(typed: Sequence[str], names: Iterable[str]) -> list[str]:
    """The names that are one of `typed` behind a framework or a prefix."""
    endings = tuple(f":{one}" for one in typed)
    return sorted({name for name in names if name.endswith(endings)})


def _named_part(reading: QueuesReading, names: Sequence[str], target: str) -> QueuesReading:
    """Its backlog is what is to be flushed, and its `dead_letter_queues` are those that stay until they are named."""
    queues, named = only(reading.queues, *names), only(reading.dead_letter_queues, *names)
    seen = QueuesReading(**only(vars(reading), "time", "absent", "address", "instance", "backups", "decisions"))
    seen.queues = {**queues, **{name: QueueReading() for name in named}}
    seen.backlog = sum(getattr(queue, place) for queue in queues.values() for place in _TARGETS[target])
    if target != "active-only":
        seen.backlog += sum(named.values())
        found = {name for queue in seen.queues.values() for name in queue.unmapped}.difference(named)
        seen.dead_letter_queues = only(reading.dead_letter_queues, *found)
    return seen
