"""How the playbooks differ. This base only looks, and is the survey."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

from ...module_utils._survey.entries import Entry
from ...module_utils._survey.reading import Reading
from .._kinds.kind import StoreKind
from .._kinds.queues import QueueKind
from .._kinds.registry import all_kinds
from .._kinds.resolving import ResolvingKind
from .._report.model import Report
from .._report.wording import is_clear
from .._run.commands import Advice, Commands
from .._run.outcome_counts import OutcomeCounts
from .._run.scope import NARROWING, Scope
from .._run.state import HostState, Store
from .._run.step import Step
from .advice import advise_on_causes, advise_on_stores, advise_to_recover, varied
from .symptoms import obstacles, plain_facts, symptoms


class Playbook:
    """An instance lasts for one step on one host."""

    name: ClassVar[str] = "survey"
    verdicts: ClassVar[tuple[str, str]] = ("complete", "INCOMPLETE")  # If it is ok, and if it is not.
    outcomes: ClassVar[tuple[str, ...]] = ()  # The fields of `OutcomeCounts` that it reports.
    narrowed_by: ClassVar[tuple[str, ...]] = NARROWING

    def __init__(self, step: Step, scope: Scope | None = None) -> None:
        self.step = step
        self.scope = scope or Scope(step.settings, self.narrowed_by)

    @cached_property
    def kinds(self) -> dict[str, StoreKind[Any]]:
        return {kind.name: kind for kind in all_kinds(self.step, self.scope)}

    @cached_property
    def queue_kinds(self) -> dict[str, QueueKind]:
        return {name: kind for name, kind in self.kinds.items() if isinstance(kind, QueueKind)}

    @cached_property
    def resolving_kinds(self) -> dict[str, ResolvingKind[Any]]:
        return {name: kind for name, kind in self.kinds.items() if isinstance(kind, ResolvingKind)}

    # On each host

    def to_read(self, kind: StoreKind[Any]) -> dict[int, Entry]:
        return {index: kind.to_read(index) for index in kind.entries}

    def identify(self, kind: StoreKind[Any], index: int, reading: Reading) -> Store[Reading]:
        entry = kind.to_read(index) if isinstance(kind, QueueKind) else kind.entries[index]
        store: Store[Reading] = kind.identify(index, entry, reading)
        return store

    def prepare(self, state: HostState) -> None:
        """After the first reading. A RecoveryError makes the host unknown, before anything was changed."""
        for kind in (self.kinds[name] for name in dict.fromkeys(store.kind for store in state.stores)):
            if lacking := sorted(set(self.scope.options).difference(kind.entry_options())):
                state.warnings.append(
                    f"recovery_replay_options has `{lacking[0]}`, which a {kind.name} does not take, so those are "
                    "shown whole. A recover needs recovery_store or tags to leave them out."
                )

    # Once for all hosts

    def only_paths(self) -> list[str]:
        """Those of the stores that this run keeps to, if it does."""
        return []

    def count_outcomes(self, store: Store[Reading]) -> OutcomeCounts:
        return self.kinds[store.kind].count_outcomes(store)

    def problems(self, store: Store[Reading], state: HostState) -> list[str]:
        """Why a store that could be read fails the run."""
        return store.errors

    def remarks(self, store: Store[Reading]) -> list[str]:
        """What else is worth saying about it."""
        return obstacles(store.latest) + symptoms(store.latest) + self.facts(store)

    def facts(self, store: Store[Reading]) -> list[str]:
        return plain_facts(store.latest) + self.kinds[store.kind].remarks(store)

    def judge(self, report: Report) -> None:
        """Give the report its verdict, once `ok` says whether all rows are."""
        report.verdict = self.verdicts[not report.ok]
        if report.is_plan:
            report.verdict = "plan only" if report.ok else "plan only, and INCOMPLETE"
        saw_all = not (self.scope.given or report.not_reached or report.unparsed_sources or report.totals.unknown)
        report.clear = report.ok and not report.is_plan and saw_all and all(map(is_clear, report.rows))

    def advise(self, report: Report, fleet: Sequence[HostState], commands: Commands) -> Iterator[Advice]:
        """The most pressing first."""
        on_stores = advise_on_stores(self.kinds, fleet, commands)
        yield from (advice for advice in on_stores if advice.first)
        on_causes = advise_on_causes(report, fleet)
        # The cause that expires first leads, and then the largest. After a run, what it has to say comes first.
        largest = max(report.causes, key=lambda cause: cause.count, default=None)
        leads = 0 if self.outcomes or largest is None else report.causes.index(largest) + 1
        yield from on_causes[:leads]
        yield from self.advise_on_run(report, fleet, commands)
        yield from varied([advice for advice in on_stores if not advice.first] + on_causes[leads:])

    def advise_on_run(self, report: Report, fleet: Sequence[HostState], commands: Commands) -> Iterator[Advice]:
        return advise_to_recover(self.kinds, fleet, commands)
