"""The one kind for all drivers of the queue engine: a set of queues on a server which many hosts can reach."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._queues.jobs.exclusions import REASONS, explain
from ...module_utils._queues.options import FILTERS, PlanOptions, QueueOptions
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.queues import QueueReading, QueuesReading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.outcome_counts import OutcomeCounts
from .._run.reading import Request, read_entries
from .._run.run_state import digest
from .._run.scope import CAUSE, SEARCH, Scope
from .._run.sending import limit_of, note_stop, send
from .._run.settings import as_list
from .._run.state import QueueStore
from .._run.step import Step
from .._text import counted
from .kind import GateLimit, StoreKind
from .queue_advice import advise_on_found_queues, advise_on_repairs, advise_on_set_aside, advise_on_workers
from .queue_driver import QueueDriver
from .queue_entries import QUEUES, Listed, list_entries

Q = TypeVar("Q", bound=QueuesReading)
RUN_ON: Options = {"run_on": {"choices": ["host", "controller"]}}
FLUSH_TARGETS = {"active-only": ("active",), "dead-only": ("archived",), "all": ("active", "archived")}
_SELECTION = (*FILTERS, *PlanOptions.spec(), "dead_letters", "header_patch", "reset_retries")
_SET_BY_FLUSH = ("queues", "all_queues", "dead_letters", "target", "backup", "run_id", "reason", "operator")
_LEFT_OUT = {
    "behind_in_flight": "an earlier message of the same FIFO group is in flight, which `keep_order: false` ignores",
    "unknown_outcome": "they were archived with no status, as after a bad deployment, and are replayed only when asked",
    "only_counted": f"the entry does not name their `framework`. {CAUSE} replays them all the same",
    **REASONS,
}


class Replay(NamedTuple):
    options: Entry  # For the module, without the audit options, `limit` and `canary`.
    identity: Entry  # Those of them that say which work it is.


@dataclass(frozen=True)
class FlushRequest:
    queues: list[str]
    target: str
    backup: bool
    options: Entry


class QueueKind(StoreKind[QueueStore[Q]]):
    """Flush and restore work on these too."""

    gate_limit = GateLimit("recovery_gate_max_failed_jobs", "failed jobs", 0)
    reading_type = QueuesReading

    def __init__(self, step: Step, scope: Scope, driver: QueueDriver, drivers: Sequence[QueueDriver]) -> None:
        super().__init__(step, scope)
        self.driver, self._drivers = driver, drivers
        self.name, self.variable, self.tags = driver.name, driver.variable, driver.tags
        self.column, self.section, self.secret_keys = driver.column, driver.section, driver.secret_keys
        self.shortcuts, self.survey_module = (*driver.shortcuts, QUEUES), driver.survey_module

    # Entries and readings

    def entry_options(self) -> Options:
        return {**without(self.driver.info, "payloads"), **self.driver.replay, **self.driver.own_keys, **RUN_ON}

    @cached_property
    def _listed(self) -> dict[int, Listed]:
        listed = list_entries(self.step.settings, self.driver, self._drivers, self.entry_options())
        # Options that are meant for the entry's own driver must not be refused for this one's sake.
        takes_options = set(self.scope.options) <= set(self.entry_options())
        return {index: one for index, one in listed.items() if takes_options or not one.is_only_counted}

    def listed(self) -> dict[int, Entry]:
        lacking = sorted(set(self.scope.filters).difference(self.entry_options()))
        if lacking and self._listed:
            raise RecoveryError(f"{SEARCH} and {CAUSE} cannot be used on a {self.name}, which has no `{lacking[0]}`.")
        entries = {index: dict(one.entry) for index, one in self._listed.items()}
        for entry in entries.values() if (causes := self.scope.causes) else ():
            entry["cause_ids"] = [one for one in causes if one in as_list(entry.get("cause_ids", causes))]
        return entries

    def checked(self, entry: Entry, where: str) -> Entry:
        if entry.get("run_on", "host") not in RUN_ON["run_on"]["choices"]:
            raise RecoveryError(f"{where}.run_on must be host or controller.")
        if not isinstance(entry.get("dead_letters", {}), dict):
            raise RecoveryError(f"{where}.dead_letters must map each dead-letter queue to the queue that it serves.")
        entry = self.driver.translate(dict(entry))
        for name, option in self.entry_options().items():
            for alias in only(entry, *option.get("aliases", ())):
                entry.setdefault(name, entry.pop(alias))
        return self.with_queues(entry)

    def with_queues(self, entry: Entry) -> Entry:
        """No dead-letter queue that the entry names may go uncounted. An entry that names nothing means all."""
        mapping = QueueOptions(dead_letters=entry.get("dead_letters")).mapping
        if "queues" not in entry and (entry.get("all_queues") or not mapping):
            return {"all_queues": True, **entry}
        listed = set(as_list(entry.get("queues", [])))
        more = (owners for name, owners in mapping.items() if listed.isdisjoint((name, *owners)))
        return {**without(entry, "all_queues"), "queues": sorted(listed.union(*more))}

    def to_read(self, index: int) -> Entry:
        narrowed = self.step.state.narrowed.get(f"{self.name} {index}")
        return {**without(self.entries[index], "all_queues"), **narrowed} if narrowed else self.entries[index]

    def name_found_queues(self, store: QueueStore[Q], names: Sequence[str]) -> None:
        """From now on the entry has these dead-letter queues, and only the work queues whose failures they hold."""
        found: dict[str, list[str]] = only(store.before.found_queues(), *names)
        queues = sorted({name for owners in found.values() for name in owners})
        mapping = {source: owners if owners[1:] else owners[0] for source, owners in found.items()}
        mapping.update(_mapping_for(self.entries[store.index], queues))
        narrowed = {"queues": queues, "dead_letters": mapping, **self.driver.for_found_queues}
        self.step.state.narrowed[f"{self.name} {store.index}"] = narrowed

    def connection(self, entry: Entry) -> Entry:
        """The options that say where the server is, and `run_on`."""
        return only(entry, *self.driver.server, *RUN_ON)

    def selection(self, entry: Entry) -> Entry:
        """The options, apart from the queues, in which two entries differ if they mean different work."""
        return only(entry, *_SELECTION, *self.driver.selects_by, *self.driver.filters_by)

    def queue_name(self, typed: str) -> str:
        """As readings and checked entries spell it."""
        return self.driver.queue_name(typed)

    def identify(self, index: int, entry: Entry, reading: Q) -> QueueStore[Q]:
        listed = self._listed[index]
        # The options of one run must not change the name by which its command selects the store.
        queues = self.checked(listed.entry, listed.origin).get("queues", ["all queues"])
        store = QueueStore(self.name, self.store_name(index, reading, queues), index, reading, origin=listed.origin)
        store.on_controller, store.entry_keys = entry.get("run_on") == "controller", list(entry)
        store.connection = only(listed.sources, *self.driver.server)
        if listed.is_only_counted:
            reading.absent |= not (reading.error or reading.queues or reading.unknown or reading.backups)
            for queue in () if self.scope.causes else reading.queues.values():
                queue.left_out.update({"only_counted": queue.replayable} if queue.replayable else {})
                queue.replayable = 0
            reading.add_up(reading.queues)
        if reading.instance:
            store.parts = sorted(reading.queues)
            store.selects = f"{self.name} {reading.instance} {digest(self.selection(entry))}"
            store.shared_as = f"{store.selects} {store.parts}"
        return store

    def store_name(self, index: int, reading: Q, queues: Sequence[str]) -> str:
        return (reading.address or f"{self.variable}[{index}]") + (f" ({', '.join(queues)})" if queues else "")

    # Recovering

    def plan(self, stores: Sequence[QueueStore[Q]]) -> None:
        for store in stores:
            if not only(self.entries[store.index], "queues", "all_queues"):
                raise RecoveryError(f"{self.variable}[{store.index}] must give `queues`, or `all_queues: true`.")
        super().plan(stores)

    def audit_options(self, operation: str, identity: Entry) -> Entry:
        """Who and why, and an id that is the same for the same operation, from whichever host and however often."""
        settings = self.step.settings
        run_id = settings.text("recovery_run_id")
        return {
            "operator": settings.operator,
            **({"reason": settings.reason} if settings.reason else {}),
            **({"run_id": f"{run_id}-{operation}-{digest(identity)[:8]}"} if run_id else {}),
        }

    def replays(self, store: QueueStore[Q]) -> list[Replay]:
        """The calls of the module, for `store.own_parts` or else for all of the entry's queues."""
        entry = self.to_read(store.index)
        if store.own_parts is not None:
            entry = {**without(entry, "all_queues"), "queues": store.own_parts}
        options = only({"track": True, **entry}, *self.driver.replay, *RUN_ON)
        return [Replay(options, {**self.selection(entry), **only(entry, "queues", "all_queues")})]

    def recover(self, store: QueueStore[Q]) -> None:
        canary = self.step.settings.count("recovery_canary")
        limit = limit_of(self.step, store, self.entries[store.index])
        store.replay_started = time.time()
        for replay in self.replays(store):
            args = {**self.audit_options("replay", replay.identity), **replay.options}
            args.update({} if canary is None else {"canary": canary})
            args.update({} if limit is None else {"limit": limit - store.done.delivered})
            self._replay(store, args)

    def _replay(self, store: QueueStore[Q], args: Entry) -> None:
        result = send(self.step, store, f"{self.driver.modules}_replay", args, counted="replayed")
        note_stop(store, result)
        if result.get("replayed") is not None:
            store.done.delivered += result["replayed"]
            store.done.excluded += result.count("excluded")
            store.found = (store.found or 0) + sum(map(result.count, ("replayed", "excluded", "remaining")))
            store.receipts += [result["receipt"]] if result.get("receipt") else []
            store.actions.append(f"{result['replayed']} replayed")
            store.excluded = dict(Counter(store.excluded) + Counter(result["excluded"]))
            self.step.modules.drop_warnings([*explain(result["excluded"]), *store.before.notes])
            if result.get("backup") == "kept" and result["replayed"] and not self.step.check_mode:
                store.undo_run_id = result["run_id"]
        if result.get("canary") == "failed":
            store.needs_new_run_id = "run_id" in args
            # The module's own words are for a task, which can go on with the same run_id.
            store.errors[-1:] = [f"The canary failed, so the rest were not replayed. {result.get('canary_detail', '')}"]
            raise RecoveryError(store.errors[-1])
        result.require()
        if "run_id" in args and not result.get("stopped") and not store.found and store.before.replayable:
            store.needs_new_run_id = True
            store.actions.append(f"run {args['run_id']} has finished, so these jobs need a new recovery_run_id")

    def follow_up(self, store: QueueStore[Q]) -> None:
        """For a store with `receipts`: set `store.follow_up` to what has become of its replayed jobs by now."""
        entry = {**self.to_read(store.index), "receipts": store.receipts}
        (reading,) = read_entries(self.step, [Request(self.name, entry, self.survey_module)], store.on_controller)[0]
        if reading.error or not isinstance(reading, QueuesReading):
            raise RecoveryError(str(reading.error))
        store.follow_up = reading.follow_up

    # Flushing and restoring

    def flush_options(self) -> Options:
        """The keys that recovery_flush_options may have."""
        return without(self.driver.flush, *_SET_BY_FLUSH, *self.driver.server)

    def to_flush(self, entry: Entry, queues: Sequence[str]) -> Entry | None:
        """What to read for a flush: the entry without its filters. None if it has none of the queues."""
        return {**self._unfiltered(entry), **only(entry, "queues", "all_queues", "dead_letters")}

    def seen_by_flush(self, reading: Q, request: FlushRequest) -> Q:
        """Only the named queues, with what is to be flushed as the backlog."""
        queues = only(reading.queues, *request.queues)
        backlog = sum(getattr(queue, place) for queue in queues.values() for place in FLUSH_TARGETS[request.target])
        kept = only(vars(reading), "time", "address", "instance", "backups", "decisions")
        seen = type(reading)(**kept, queues=queues, backlog=backlog)
        named = only(reading.dead_letter_queues, *request.queues)
        seen.queues.update({name: QueueReading() for name in named})
        if request.target != "active-only":
            seen.backlog += sum(named.values())
            found = {name for queue in seen.queues.values() for name in queue.unmapped}.difference(named)
            seen.dead_letter_queues = only(reading.dead_letter_queues, *found)
        return seen

    def flush_defaults(self, store: QueueStore[Q], request: FlushRequest) -> Entry:
        """Options of the flush module that say where the named queues' failures are."""
        entry = self.entries[store.index]
        mapping = {"dead_letters": _mapping_for(entry, store.parts)} if entry.get("dead_letters") else {}
        return {**only(entry, *(key for key in self.driver.selects_by if key in self.driver.flush)), **mapping}

    def left_by_flush(self, store: QueueStore[Q]) -> dict[str, int]:
        """The named queues' dead letters that stay until their own queue is named, by that queue."""
        return store.before.dead_letter_queues

    def to_restore(self, entry: Entry, run_id: str) -> Entry:
        """What to read for a restore, so that the reading has all `backups`."""
        return {**self._unfiltered(entry), "queues": [], "backup_of": run_id}

    def _unfiltered(self, entry: Entry) -> Entry:
        return {**self.connection(entry), **only(entry, *self.driver.selects_by), "scan_limit": 0}

    # Judging

    def count_outcomes(self, store: QueueStore[Q]) -> OutcomeCounts:
        counts, found = replace(store.done), max(store.found or 0, store.before.backlog)
        counts.delivered -= store.follow_up.failed_again if store.follow_up else 0
        since = store.after.backlog - counts.excluded if store.after else 0  # With jobs that have failed meanwhile.
        counts.remaining = max(0, found - counts.total, since)
        return counts

    def remarks(self, store: QueueStore[Q]) -> list[str]:
        left_out = self.left_out(store) | Counter(store.excluded)
        reasons = [
            f"{counted(count, 'job')} left out, because {_LEFT_OUT.get(why, why)}" for why, count in left_out.items()
        ]
        return reasons + store.latest.notes

    def left_out(self, store: QueueStore[Q]) -> Counter[str]:
        queues = [queue for name, queue in store.latest.queues.items() if name in (store.own_parts or store.parts)]
        return sum((Counter(queue.left_out) for queue in queues), Counter[str]())

    def can_move(self, store: QueueStore[Q]) -> bool:
        return bool(store.latest.replayable)

    def advise(self, host: str, store: QueueStore[Any], commands: Commands) -> Iterator[Advice]:
        if store.latest.set_aside and self.driver.set_aside_run:
            yield from advise_on_set_aside(store, self.driver.set_aside_run, commands)
        yield from advise_on_repairs(host, store, f"outage.recovery.{self.driver.modules}_repair", commands)
        yield from advise_on_workers(store)
        yield from advise_on_found_queues(store, commands)


def keep_parts(store: QueueStore[Any], parts: list[str]) -> None:
    """Count only these queues, since another entry has the others."""
    note = f"{some([name for name in store.parts if name not in parts])} counted with another entry"
    store.own_parts = parts
    for reading in filter(None, (store.before, store.after)):
        reading.add_up(parts)
        reading.notes = list(dict.fromkeys([*reading.notes, note]))
        reading.items = [item for item in reading.items if item["queue"] in parts]
        reading.matches = [match for match in reading.matches if match.place in parts]
    store.has_work &= bool(store.before.replayable)


def _mapping_for(entry: Entry, queues: Sequence[str]) -> Entry:
    """The part of the entry's `dead_letters` that is about these queues."""
    mapping = QueueOptions(dead_letters=entry.get("dead_letters")).mapping
    wanted = (source for source, owners in mapping.items() if not {source, *owners}.isdisjoint(queues))
    return only(entry.get("dead_letters", {}), *wanted)
