"""The one kind for all drivers of the queue engine: a set of queues on a server which many hosts can reach."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._queues.jobs.exclusions import REASONS, explain
from ...module_utils._queues.options import FILTERS, PlanOptions, QueueOptions
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.queues import QueuesReading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.outcome_counts import OutcomeCounts
from .._run.reading import Request, read_entries
from .._run.run_state import digest
from .._run.scope import CAUSE, Scope
from .._run.sending import limit_of, note_stop, send
from .._run.settings import as_list
from .._run.state import QueueStore
from .._run.step import Step
from .._text import counted, few
from .kind import GateLimit, StoreKind
from .queue_advice import advise_on_found_queues, advise_on_repairs, advise_on_set_aside, advise_on_workers
from .queue_driver import QueueDriver
from .queue_entries import QUEUES, Listed, list_entries

RUN_ON: Options = {"run_on": {"choices": ["host", "controller"]}}
_SELECTION = (*FILTERS, *PlanOptions.spec(), "dead_letters", "header_patch", "reset_retries")
_LEFT_OUT = {
    "only_counted": f"you have not named them yet. Give {CAUSE}, or `framework` in the inventory, to replay them",
    **REASONS,
}


class QueueKind(StoreKind[QueueStore]):
    """Flush and restore work on these too."""

    gate_limit = GateLimit("recovery_gate_max_failed_jobs", "failed job", 0)
    reading_type = QueuesReading

    def __init__(self, step: Step, scope: Scope, driver: QueueDriver, drivers: Sequence[QueueDriver]) -> None:
        super().__init__(step, scope)
        self.driver, self._drivers = driver, drivers
        self.name, self.noun, self.variable, self.tags = driver.name, driver.noun, driver.variable, driver.tags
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
        return _with_queues(entry)

    def to_read(self, index: int) -> Entry:
        narrowed = self.step.state.narrowed.get(f"{self.name} {index}")
        return {**without(self.entries[index], "all_queues"), **narrowed} if narrowed else self.entries[index]

    def name_found_queues(self, store: QueueStore, names: Sequence[str]) -> None:
        """From now on the entry has these dead-letter queues, and only the work queues whose failures they hold."""
        found: dict[str, list[str]] = only(store.before.nameable_queues(), *names)
        queues = sorted({name for owners in found.values() for name in owners})
        mapping = {source: owners if owners[1:] else owners[0] for source, owners in found.items()}
        mapping.update(mapping_for(self.entries[store.index], queues))
        narrowed = {"queues": queues, "dead_letters": mapping, **self.driver.for_found_queues}
        self.step.state.narrowed[f"{self.name} {store.index}"] = narrowed

    def connection(self, entry: Entry) -> Entry:
        """The options that say where the server is, and `run_on`."""
        return only(entry, *self.driver.server, *RUN_ON)

    def server_entry(self, index: int) -> Entry:
        """What to read where the entry's filters do not apply, and no cause is wanted."""
        entry = self.entries[index]
        return {**self.connection(entry), **only(entry, *self.driver.selects_by), "scan_limit": 0}

    def selection(self, entry: Entry) -> Entry:
        """The options, apart from the queues, in which two entries differ if they mean different work."""
        return self.driver.spell_out(only(entry, *_SELECTION, *self.driver.selects_by, *self.driver.filters_by))

    def identify(self, index: int, entry: Entry, reading: QueuesReading) -> QueueStore:
        listed = self._listed[index]
        # The options of one run must not change the name by which its command selects the store.
        queues = self.checked(listed.entry, listed.origin).get("queues", ["all queues"])
        store = QueueStore(self.name, self.store_name(index, reading, queues), index, reading, origin=listed.origin)
        store.on_controller = entry.get("run_on") == "controller"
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

    def store_name(self, index: int, reading: QueuesReading, queues: Sequence[str]) -> str:
        return (reading.address or f"{self.variable}[{index}]") + (f" ({', '.join(queues)})" if queues else "")

    # Recovering

    def audit_options(self, operation: str, identity: Entry) -> Entry:
        """Who and why, and an id that is the same for the same operation, from whichever host and however often."""
        settings = self.step.settings
        run_id = settings.text("recovery_run_id")
        return {
            "operator": settings.operator,
            **({"reason": settings.reason} if settings.reason else {}),
            **({"run_id": f"{run_id}-{operation}-{digest(identity)[:8]}"} if run_id else {}),
        }

    def _replay_options(self, store: QueueStore) -> Entry:
        """For `store.own_parts`, or else for all of the entry's queues."""
        entry = self.to_read(store.index)
        if store.own_parts is not None:
            entry = {**without(entry, "all_queues"), "queues": store.own_parts}
        identity = {**self.selection(entry), **only(entry, "queues", "all_queues")}
        if self.scope.dead_letters:  # What was found for those names can change as the run goes on.
            own = self.entries[store.index]
            identity = {**self.selection(own), **only(own, "queues"), "named": sorted(self.scope.dead_letters)}
        audit = self.audit_options("replay", identity)
        bounds = {"canary": self.step.settings.count("recovery_canary"), "limit": limit_of(self.step, store, entry)}
        options = only({"track": True, **entry}, *self.driver.replay, *RUN_ON)
        return {**audit, **options, **{name: value for name, value in bounds.items() if value is not None}}

    def recover(self, store: QueueStore) -> None:
        args, store.replay_started = self._replay_options(store), time.time()
        result = send(self.step, store, f"{self.driver.modules}_replay", args, counted="replayed")
        note_stop(store, result)
        if result.get("replayed") is not None:
            store.done.delivered, store.done.excluded = result["replayed"], result.count("excluded")
            store.found = sum(map(result.count, ("replayed", "excluded", "remaining")))
            store.receipt, store.excluded = result.get("receipt"), result["excluded"]
            store.actions.append(f"{result['replayed']} replayed")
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

    def follow_up(self, store: QueueStore) -> None:
        """For a store with a `receipt`: set `store.follow_up` to what has become of its replayed jobs by now."""
        store.follow_up = self.read_again(store, receipts=[store.receipt]).follow_up

    def is_run_again(self, store: QueueStore) -> bool:
        """Whether an earlier playbook has begun this same replay, under the same recovery_run_id."""
        runs = [*store.before.backups, *(one for decision in store.before.decisions for one in decision.ids)]
        return self._replay_options(store).get("run_id") in runs

    def read_again(self, store: QueueStore, **options: object) -> QueuesReading:
        entry = {**self.to_read(store.index), **options}
        (reading,) = read_entries(self.step, [Request(self.name, entry, self.survey_module)], store.on_controller)[0]
        if reading.error or not isinstance(reading, QueuesReading):
            raise RecoveryError(str(reading.error))
        return reading

    # Judging

    def count_outcomes(self, store: QueueStore) -> OutcomeCounts:
        counts, found = replace(store.done), max(store.found or 0, store.before.backlog)
        counts.delivered -= store.follow_up.failed_again if store.follow_up else 0
        since = store.after.backlog - counts.excluded if store.after else 0  # With jobs that have failed meanwhile.
        counts.remaining = max(0, found - counts.total, since)
        return counts

    def remarks(self, store: QueueStore) -> list[str]:
        queues = only(store.latest.queues, *(store.own_parts or store.parts))
        failing = (+Counter({name: queue.backlog for name, queue in queues.items()})).most_common()
        places = [f"{count} in {some([name])}" for name, count in failing]
        is_obvious = len(queues) == 1 and store.name.endswith(f"({next(iter(queues))})")
        left_out = sum((Counter(queue.left_out) for queue in queues.values()), Counter[str]()) | Counter(store.excluded)
        reasons = [
            f"{counted(count, 'job')} left out. Such jobs stay because {_LEFT_OUT.get(why, why)}"
            for why, count in left_out.items()
        ]
        return ([] if is_obvious or not places else [f"failed jobs: {few(places, 5)}"]) + reasons + store.latest.notes

    def can_move(self, store: QueueStore) -> bool:
        return bool(store.latest.replayable)

    def advise(self, host: str, store: QueueStore, commands: Commands) -> Iterator[Advice]:
        if store.latest.set_aside and self.driver.set_aside_run:
            yield from advise_on_set_aside(store, self.driver.set_aside_run, commands)
        yield from advise_on_repairs(host, store, f"outage.recovery.{self.driver.modules}_repair", commands)
        yield from advise_on_workers(store)
        yield from advise_on_found_queues(store, commands)


def keep_parts(store: QueueStore, parts: list[str]) -> None:
    """Count only these queues, since another entry has the others."""
    note = f"{some([name for name in store.parts if name not in parts])} counted with another entry"
    store.own_parts = parts
    for reading in filter(None, (store.before, store.after)):
        reading.add_up(parts)
        reading.notes = list(dict.fromkeys([*reading.notes, note]))
        reading.items = [item for item in reading.items if item["queue"] in parts]
        reading.matches = [match for match in reading.matches if match.place in parts]
    store.has_work &= bool(store.before.replayable)


def _with_queues(entry: Entry) -> Entry:
    """No dead-letter queue that the entry names may go uncounted. An entry that names nothing means all."""
    mapping = QueueOptions(dead_letters=entry.get("dead_letters")).mapping
    if "queues" not in entry and (entry.get("all_queues") or not mapping):
        return {"all_queues": True, **entry}
    listed = set(as_list(entry.get("queues", [])))
    more = (owners for name, owners in mapping.items() if listed.isdisjoint((name, *owners)))
    return {**without(entry, "all_queues"), "queues": sorted(listed.union(*more))}


def mapping_for(entry: Entry, queues: Sequence[str]) -> Entry:
    """The part of the entry's `dead_letters` that is about these queues."""
    mapping = QueueOptions(dead_letters=entry.get("dead_letters")).mapping
    wanted = (source for source, owners in mapping.items() if not {source, *owners}.isdisjoint(queues))
    return only(entry.get("dead_letters", {}), *wanted)
