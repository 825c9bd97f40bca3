"""Flush. From the inventory it takes only where the queues are, and never what to remove."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._common.times import now
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.queues import QueuesReading
from ...module_utils._survey.reading import Reading
from .._kinds.kind import StoreKind
from .._kinds.queues import FLUSH_TARGETS, FlushRequest, QueueKind
from .._report.model import Report
from .._run.commands import Advice, Commands
from .._run.entry_checks import check_entry
from .._run.modules import Result
from .._run.outcome_counts import OutcomeCounts
from .._run.settings import as_list
from .._run.state import HostState, Store
from .._text import counted
from .planning import keep_named_store
from .playbook import Playbook
from .sharing import assign_work

_FOR_RECOVER = ("recovery_limit", "recovery_canary", "recovery_replay_options")


class Flush(Playbook):
    name = "flush"
    verdicts = ("done", "FAILED")
    outcomes = ("flushed", "restored", "excluded", "remaining")

    @cached_property
    def _undo(self) -> str | None:
        return self.step.settings.text("recovery_flush_undo")

    @cached_property
    def _request(self) -> FlushRequest:
        """With the queues as they were typed."""
        settings = self.step.settings
        queues, target = settings.get("recovery_flush_queues"), settings.get("recovery_flush_target")
        if not queues or target not in FLUSH_TARGETS:
            raise RecoveryError(
                "Say what to flush: recovery_flush_queues is a list of queues, and recovery_flush_target one of "
                f"{', '.join(FLUSH_TARGETS)}. Neither has a default. Nothing was changed."
            )
        backup = settings.switch("recovery_flush_backup", default=True)
        return FlushRequest(as_list(queues), target, backup, settings.mapping("recovery_flush_options"))

    @cached_property
    def _queue_kinds(self) -> dict[str, QueueKind[Any]]:
        return {name: kind for name, kind in self.kinds.items() if isinstance(kind, QueueKind)}

    def _wanted(self, kind: QueueKind[Any]) -> list[str]:
        return sorted(set(map(kind.queue_name, self._request.queues)))

    def to_read(self, kind: StoreKind[Any]) -> dict[int, Entry]:
        if not isinstance(kind, QueueKind):
            return {}
        if self._undo:
            return {index: kind.to_restore(entry) for index, entry in kind.entries.items()}
        entries = {index: kind.to_flush(entry, self._wanted(kind)) for index, entry in kind.entries.items()}
        return {index: entry for index, entry in entries.items() if entry}

    def identify(self, kind: StoreKind[Any], index: int, reading: Reading) -> Store[Reading]:
        """As flush sees it: its backlog is the messages in the places that were named."""
        store = super().identify(kind, index, reading)
        if reading.error or not isinstance(reading, QueuesReading) or not isinstance(kind, QueueKind):
            return store
        request = None if self._undo else replace(self._request, queues=self._wanted(kind))
        store.before = seen = kind.seen_by_flush(reading, request)
        queues = seen.queues
        store.name, store.parts = kind.store_name(index, reading, list(queues)), sorted(queues)
        store.has_work = self._undo in reading.backups if self._undo else bool(queues)
        store.shared_as, store.selects = f"{kind.name} {reading.instance} {store.parts}", None
        return store

    def prepare(self, state: HostState) -> None:
        for name in sorted(self.step.settings.typed.intersection(_FOR_RECOVER)):
            raise RecoveryError(
                f"{name} does not narrow a flush. Its filters and `limit` go in recovery_flush_options."
            )
        keep_named_store(self, state)
        for store in () if self._undo else state.stores:
            check_entry(self._request.options, self._queue_kinds[store.kind].flush_options(), "recovery_flush_options")

    def choose_flushers(self) -> dict[str, list[str]]:
        fleet, batch = self.step.fleet(), self.step.batch()
        stores = [store for state in fleet for store in state.stores]
        if self._undo:
            missing = [] if any(store.has_work or store.handled for store in stores) else [self._undo]
        else:
            found = {(store.kind, part) for store in stores for part in store.parts}
            missing = [
                typed
                for typed in self._request.queues
                if not any((name, kind.queue_name(typed)) in found for name, kind in self._queue_kinds.items())
            ]
        if missing and not self.step.later_hosts():
            if any(state.unknown for state in fleet) or any(store.unknown for store in stores):
                return {"hosts": []}  # The report says what could not be read.
            lists = " or ".join(kind.variable for kind in self._queue_kinds.values())
            what = "backup of the run" if self._undo else "queue"
            done = [store.name for store in stores if store.handled]
            so_far = f"Earlier batches of `serial` have worked on {some(done)}." if done else "Nothing was changed."
            raise RecoveryError(f"No entry of {lists} has the {what} {some(sorted(missing))}. {so_far}")
        assign_work(fleet, batch)
        return {"hosts": [state.host for state in batch if state.has_work]}

    def flush(self) -> None:
        """A store that fails does not stop the report, which has the commands that undo the others."""
        for store in self.step.state.readable:
            if store.has_work:
                (self._restore if self._undo else self._flush)(self._queue_kinds[store.kind], store)

    def _flush(self, kind: QueueKind[Any], store: Store[Reading]) -> None:
        step, request = self.step, self._request
        args = {**request.options, "queues": store.parts, "target": request.target, "backup": request.backup}
        args.update(kind.audit_options("flush", {**kind.selection(args), **only(args, "queues", "target")}))
        args = {**kind.flush_defaults(store, request), **args, **kind.flush_layout(kind.entries[store.index])}
        if request.backup and not step.check_mode and store.before.backlog:
            # Named and shown beforehand, so that a flush that is killed can be undone as well.
            store.undo_run_id = args.setdefault("run_id", f"flush-{now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}")
            step.say(f"to undo this: {Commands(step, [step.state]).undo(step.host, args['run_id'])}")
        result = self._call(kind, store, kind.flushing.module, args)
        if result.get("found") is None:
            return
        store.found = result["found"]
        store.done.flushed, store.done.excluded = sum(map(result.count, kind.flushing.counts)), result.count("excluded")
        store.undo_run_id = result["run_id"] if result["backup"] == "kept" and not step.check_mode else None
        if store.before.backlog and not store.found and step.settings.text("recovery_run_id"):
            store.actions.append("nothing was selected. If this id was used before, give a new recovery_run_id")
        if not request.backup:
            store.actions.append("no backup is kept")
        for name, count in kind.left_by_flush(store).items():
            store.found += count
            store.done.excluded += count
            store.actions.append(f"{counted(count, 'dead letter')} left on {name}, which was not named")

    def _restore(self, kind: QueueKind[Any], store: Store[Reading]) -> None:
        options = only(self.step.settings.mapping("recovery_flush_options"), *kind.flushing.undo_options)
        args = {**options, **kind.audit_options("restore", {}), "run_id": self._undo}
        result = self._call(kind, store, kind.flushing.restore_module, args)
        store.done.restored = result.count("restored")
        store.done.excluded = result.count("excluded") if kind.flushing.undo_options else 0
        store.found = store.done.total + result.count("remaining")
        if store.done.excluded:
            store.actions.append(
                f"{counted(store.done.excluded, 'message')} left in the backup. The warning above says why, and names "
                "the option that restores them: give it in recovery_flush_options"
            )

    def _call(self, kind: QueueKind[Any], store: Store[Reading], module: str, args: Entry) -> Result:
        connection = without(kind.connection(kind.entries[store.index]), "run_on")
        result = self.step.modules.call(module, {**connection, **args}, on_controller=store.on_controller)
        store.handled = True
        store.errors += [result.error] if result.error else []
        return result

    def count_outcomes(self, store: Store[Reading]) -> OutcomeCounts:
        found = store.before.backlog if store.found is None else store.found
        return replace(store.done, remaining=max(0, found - store.done.total))

    def remarks(self, store: Store[Reading]) -> list[str]:
        return []

    def judge(self, report: Report) -> None:
        super().judge(report)
        report.lists_actions = True

    def advise(self, report: Report, fleet: Sequence[HostState], commands: Commands) -> Iterator[Advice]:
        for row, store in report.stores():
            if store.undo_run_id:
                yield Advice(
                    "undo", f"Undo the flush of {store.name}", [commands.undo(row.hosts[0], store.undo_run_id)]
                )
        for state in fleet:
            for flushed in (one for one in state.stores if one.handled and not one.errors and not self._undo):
                yield from self._advise_on_left(state.host, flushed, commands)

    def _advise_on_left(self, host: str, store: Store[Any], commands: Commands) -> Iterator[Advice]:
        kind = self._queue_kinds[store.kind]
        for name, count in kind.left_by_flush(store).items():
            command = commands.playbook(
                "flush",
                *(["--check"] if self.step.check_mode else []),
                limit=host,
                recovery_store=kind.store_name(store.index, store.before, [name]),
                recovery_flush_queues=[name],
                recovery_flush_target="dead-only",
                recovery_flush_options=self._request.options or None,
            )
            yield Advice(
                "flush_dead_letters", f"Flush {name} too, which holds {counted(count, 'dead letter')}", [command]
            )
