"""What flush and restore have in common: one call of a module for each store of queues, from one host."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._survey.entries import Entry, without
from ...module_utils._survey.reading import Reading
from .._kinds.queues import QueueKind
from .._report.model import Report
from .._run.modules import Result
from .._run.outcome_counts import OutcomeCounts
from .._run.state import QueueStore, Store
from .narrowing import refuse_unknown_names
from .playbook import Playbook
from .sharing import assign_work


class QueuePlaybook(Playbook, ABC):
    verdicts = ("done", "FAILED")

    @abstractmethod
    def missing(self, stores: Sequence[QueueStore]) -> str | None:
        """What was named and is in none of the stores, in words."""

    @abstractmethod
    def work_on(self, kind: QueueKind, store: QueueStore) -> None: ...

    def choose_workers(self) -> dict[str, list[str]]:
        fleet, batch = self.step.fleet(), self.step.batch()
        refuse_unknown_names(self, fleet)
        stores = [store for state in fleet for store in state.queue_stores]
        if any(state.unknown for state in fleet) and not stores:
            return {"hosts": []}
        if (missing := self.missing(stores)) and not self.step.later_hosts():
            if any(state.unknown for state in fleet) or any(store.unknown for store in stores):
                return {"hosts": []}  # The report says what could not be read.
            lists = " or ".join(dict.fromkeys(kind.variable for kind in self.queue_kinds.values()))
            done = [store.name for store in stores if store.handled]
            so_far = f"Earlier batches of `serial` have worked on {some(done)}." if done else "Nothing was changed."
            raise RecoveryError(f"No entry of {lists} has {missing}. {so_far}")
        assign_work(fleet, batch)
        return {"hosts": [state.host for state in batch if state.has_work]}

    def work(self) -> None:
        """A store that fails does not stop the report, which has the commands that undo the others."""
        for store in self.step.state.queue_stores:
            if store.has_work:
                self.work_on(self.queue_kinds[store.kind], store)

    def call(self, kind: QueueKind, store: QueueStore, operation: str, args: Entry) -> Result:
        connection = without(kind.connection(kind.entries[store.index]), "run_on")
        module = f"{kind.driver.modules}_{operation}"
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
