"""How recover judges its stores, and what it advises afterwards."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from ...module_utils._common.text import some
from ...module_utils._common.times import now
from ...module_utils._survey.reading import Reading
from .._report.model import Report
from .._run.commands import Advice, Commands
from .._run.state import HOLDER, HostState, Store
from .._text import counted
from .advice import advise_to_recover
from .planning import plan
from .playbook import Playbook
from .symptoms import obstacles, symptoms


class Recover(Playbook):
    name = "recover"
    verdicts = ("done", "FAILED")
    outcomes = ("delivered", "merged", "excluded", "quarantined", "uncertain", "remaining")

    @cached_property
    def _only_resolves(self) -> bool:
        return self.step.settings.switch("recovery_resolve_only")

    def prepare(self, state: HostState) -> None:
        plan(self, state)

    def only_paths(self) -> list[str]:
        fleet = self.step.fleet() if self._only_resolves else ()
        return sorted({path for state in fleet for path in state.decided_paths})

    def problems(self, store: Store[Reading], state: HostState) -> list[str]:
        """Quarantined entries wait for a person, and fail only the gate."""
        reading = store.latest
        is_paused = HOLDER in reading.held_by or reading.stopped_by_recover
        if self.step.check_mode or self._only_resolves or (reading.caught_up(store.before) and not is_paused):
            return store.errors
        noun = self.kinds[store.kind].gate_limit.noun
        # Where the host was not started or gave up, that says why its work is left.
        left = [] if state.stopped_by or state.errors else [f"{counted(reading.backlog, noun)} left"]
        return store.errors + (obstacles(reading) or left)

    def remarks(self, store: Store[Reading]) -> list[str]:
        reading, found = store.latest, []
        if self.step.check_mode and self.count_outcomes(store).uncertain:
            found.append(f"stays blocked by {self.count_outcomes(store).uncertain} uncertain")
        if (self.step.check_mode or not reading.backlog) and set(reading.held_by) - {HOLDER}:
            found.append(f"held by {some(reading.held_by, 3)}")
        if reading.quarantined:
            found.append(f"{reading.quarantined} in its quarantine")
        return found + symptoms(reading) + self.facts(store)

    def judge(self, report: Report) -> None:
        super().judge(report)
        report.lists_actions = self._only_resolves
        report.clear = False  # Unlike in a survey, replayed jobs must have run, and new arrivals do not count.
        if not report.ok or report.is_plan:
            return
        jobs = report.totals.follow_up
        states = [store.now for dummy, store in report.stores() if store.now]
        stuck = any(state.stalled or state.poison or state.unrecognised or state.faults for state in states)
        unconfirmed = jobs is not None and bool(jobs.waiting or jobs.failed_again or jobs.unknown)
        if self._only_resolves:
            report.verdict = "decisions recorded"
        elif stuck or unconfirmed or report.unparsed_sources:
            report.verdict = "not clear yet"
        else:
            saw_all = not (report.not_reached or self.scope.filters or self.scope.dead_letters)
            report.clear = saw_all and not any(state.quarantined or state.damaged for state in states)

    def advise_on_run(self, report: Report, fleet: Sequence[HostState], commands: Commands) -> Iterator[Advice]:
        stores = [store for state in fleet for store in state.stores]
        queues = [store for state in fleet for store in state.queue_stores]
        new_id = {"recovery_run_id": _next_run_id(report.run_id)} if any(s.needs_new_run_id for s in queues) else {}
        recover = partial(commands.recover, recovery_reason=self.step.settings.reason)
        if report.is_plan:
            why = "Carry out this plan: the same command without --check" if report.ok else "Mend what failed first"
            yield Advice("carry_out", why, [])
        elif self._only_resolves:
            yield from advise_to_recover(self.kinds, fleet, commands)
        elif any(state.failed or state.stopped_by for state in fleet):
            why = "Mend what failed, and run again" + (", under a new run id" if new_id else "")
            yield Advice("run_again", why, [recover(**new_id)])
        elif any(store.stopped_at_limit for store in stores) and "recovery_limit" in commands.safeguards:
            yield Advice("the_rest", "Send the rest, without recovery_limit", [recover(recovery_limit=None)])
        elif report.totals.follow_up and report.totals.follow_up.failed_again:
            again = recover(recovery_run_id=_next_run_id(report.run_id))
            yield Advice("run_again", "Replayed jobs failed again. Mend the cause, and only then run again", [again])
        elif not report.ok:
            yield from advise_to_recover(self.kinds, fleet, commands, **new_id)
        for first in sorted({state.stopped_by for state in fleet if state.stopped_by}):
            others = recover(*(["--check"] if report.is_plan else []), limit=commands.hosts_but(first))
            yield Advice("go_on", f"If the fault is only {first}'s, go on without it", [others])
        if report.totals.follow_up and report.totals.follow_up.waiting:
            why = "Replayed jobs may still have to run. Look again later: one that fails again is counted there"
            yield Advice("look_again", why, [commands.playbook("survey")])
        for store in queues:
            if store.undo_run_id and store.follow_up and (store.follow_up.consumed or store.follow_up.unknown):
                why = f"Only if the workers of {store.name} have lost the replayed jobs, make them failed jobs again"
                yield Advice("undo_replay", why, [commands.undo(store.undo_run_id)])


def _next_run_id(run_id: str | None) -> str | None:
    return run_id and f"{re.sub(r'[.][0-9]{8}T[0-9]{6}Z$', '', run_id)}.{now():%Y%m%dT%H%M%SZ}"
