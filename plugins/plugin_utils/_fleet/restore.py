"""Restore: put back what a run has taken from queues, or free its backup."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.queues import QueuesReading
from ...module_utils._survey.reading import Reading
from .._kinds.kind import StoreKind
from .._kinds.queues import QueueKind
from .._report.model import Report
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options, check_entry
from .._run.scope import NARROWING, STORE
from .._run.state import HostState, QueueStore, Store
from .._text import counted
from .queue_playbook import QueuePlaybook

_NOT_FOR_RESTORE = {*NARROWING, "recovery_limit", "recovery_canary"} - {STORE}
_SET_HERE = ("run_id", "state", "reason", "operator")


class Restore(QueuePlaybook):
    name = "restore"
    outcomes = ("restored", "discarded", "excluded", "remaining")
    narrowed_by = (STORE,)
    run_variable, options_variable = "recovery_run_id", "recovery_restore_options"

    @property
    def _run_id(self) -> str:
        run_id = self.step.settings.text(self.run_variable)
        if run_id is None:
            raise RecoveryError(
                f"Say which run to undo, with {self.run_variable}. The survey lists the backups. Nothing was changed."
            )
        return run_id

    def discards(self) -> bool:
        self.step.settings.refuse_null("recovery_discard")
        return self.step.settings.switch("recovery_discard")

    def options(self, takes: Options) -> Entry:
        options = self.step.settings.mapping(self.options_variable)
        check_entry(options, takes, self.options_variable)
        return options

    def _options_for(self, kind: QueueKind) -> Entry:
        return self.options(without(kind.driver.restore, *_SET_HERE, *kind.driver.server))

    def to_read(self, kind: StoreKind[Any]) -> dict[int, Entry]:
        if not isinstance(kind, QueueKind):
            return {}
        return {index: {**kind.server_entry(index), "queues": [], "backup_of": self._run_id} for index in kind.entries}

    def identify(self, kind: StoreKind[Any], index: int, reading: Reading) -> Store[Reading]:
        """The store's `parts` are the runs to undo: the one that was named, or those of the incident of that name."""
        store = super().identify(kind, index, reading)
        if reading.error or not isinstance(kind, QueueKind) or not isinstance(store, QueueStore):
            return store
        reading = store.before
        runs = {*reading.backups, *([kind.driver.set_aside_run] if reading.set_aside else [])}
        pattern = re.compile(re.escape(self._run_id) + "(-(replay|flush)-[0-9a-f]{8})?")
        store.parts = sorted(run for run in runs if run and pattern.fullmatch(run))
        store.before = QueuesReading(**only(vars(reading), "time", "absent", "address", "instance", "decisions"))
        store.has_work, store.shared_as, store.selects = bool(store.parts), f"{kind.name} {reading.instance}", None
        return store

    def prepare(self, state: HostState) -> None:
        for name in sorted(self.step.settings.typed & _NOT_FOR_RESTORE):
            raise RecoveryError(f"{name} does not narrow a restore. Its filters go in {self.options_variable}.")
        self.discards()
        for store in state.queue_stores:
            if store.has_work:
                self._options_for(self.queue_kinds[store.kind])

    def missing(self, stores: Sequence[QueueStore]) -> str | None:
        is_found = any(store.has_work or store.handled for store in stores)
        return None if is_found else f"the backup of the run {some([self._run_id])}"

    def work_on(self, kind: QueueKind, store: QueueStore) -> None:
        store.found = 0
        for run_id in store.parts:
            args = {**self._options_for(kind), **kind.audit_options("restore", {}), "run_id": run_id}
            result = self.call(
                kind, store, "restore", {**args, "state": "discarded" if self.discards() else "restored"}
            )
            store.done.restored += result.count("restored")
            store.done.discarded += result.count("discarded")
            store.done.excluded += result.count("excluded")
            store.found += sum(map(result.count, ("restored", "discarded", "excluded", "remaining")))
        if store.done.excluded:
            store.actions.append(
                f"{counted(store.done.excluded, 'message')} left in the backup. The warning above says why. "
                f"If it names an option that restores them, give that in {self.options_variable}"
            )

    def judge(self, report: Report) -> None:
        super().judge(report)
        report.clear = False  # It has looked at no queue, and what it restores is stuck again.

    def advise(self, report: Report, fleet: Sequence[HostState], commands: Commands) -> Iterator[Advice]:
        yield from ()


class FlushUndo(Restore):
    """The role flush, with recovery_flush_undo."""

    name = "flush"
    outcomes = ("flushed", "restored", "excluded", "remaining")
    run_variable, options_variable = "recovery_flush_undo", "recovery_flush_options"

    def discards(self) -> bool:
        return False

    def options(self, takes: Options) -> Entry:
        """The flush's own filters and limits may still be set, and must not keep a part of it from being undone."""
        switches = (name for name, option in takes.items() if option.get("type") == "bool")
        return only(self.step.settings.mapping(self.options_variable), *switches)
