"""What closes the gate. Each limit applies to each store by itself."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.reading import Reading
from .._kinds.kind import GateLimit
from .._report.model import Report
from .._run.commands import Advice, Commands
from .._run.scope import NARROWING
from .._run.settings import UNLIMITED
from .._run.state import HostState, Store
from .._text import counted, span
from .playbook import Playbook
from .reading import read_into
from .symptoms import obstacles, symptoms

_QUARANTINED = GateLimit("recovery_gate_max_quarantined", "quarantined or damaged item", 0)
_UNRECOGNISED = GateLimit("recovery_gate_max_unrecognised", "unrecognised file", 0)
_AGE = GateLimit("recovery_gate_max_age", "second", None)
_POLL_SECONDS = 2


class Gate(Playbook):
    name = "gate"
    verdicts = ("open", "CLOSED")
    narrowed_by = ()  # A filter that was meant for a recover must not open it.

    def prepare(self, state: HostState) -> None:
        for name in sorted(self.step.settings.typed.intersection(NARROWING)):
            state.warnings.append(f"{name} does not narrow the gate, which judges all that the inventory lists.")
        limits = [_QUARANTINED, _UNRECOGNISED, _AGE, *(kind.gate_limit for kind in self.kinds.values())]
        state.limits = {limit.variable: self._limit(limit) for limit in limits}
        end = self.step.deadline("recovery_gate_wait")
        while self._is_closed(state) and time.monotonic() < end:
            backlog = "unknown" if state.unknown else sum(store.latest.backlog for store in state.stores)
            left = end - time.monotonic()
            self.step.say_for_all(f"waiting up to {left:.0f} s more for the gate, backlog {backlog}", about="gate")
            time.sleep(max(0, min(_POLL_SECONDS, left)))
            read_into(self, state, first=bool(state.unknown) or len(state.readable) < len(state.stores), polling=True)

    def _limit(self, limit: GateLimit) -> float | None:
        settings = self.step.settings
        if not settings.is_set(limit.variable):
            return limit.default
        value = settings.get(limit.variable)
        if value is None:
            raise RecoveryError(
                f"{limit.variable} is null, which is what a failed lookup looks like. No limit is `{UNLIMITED}`."
            )
        return None if value == UNLIMITED else (settings.seconds if limit is _AGE else settings.number)(limit.variable)

    def _is_closed(self, state: HostState) -> bool:
        return bool(state.unknown) or any(
            store.unknown or store.latest.unknown or self.problems(store, state) for store in state.stores
        )

    def problems(self, store: Store[Reading], state: HostState) -> list[str]:
        reading = store.latest
        found = obstacles(reading) + symptoms(reading)
        for limit, count in (
            (self.kinds[store.kind].gate_limit, reading.backlog),
            (_QUARANTINED, reading.quarantined + reading.damaged),
            (_UNRECOGNISED, reading.unrecognised),
        ):
            most = state.limits[limit.variable]
            if most is not None and count > most:
                found.append(f"{counted(count, limit.noun)} ({limit.variable} is {most:g})")
        most = state.limits[_AGE.variable]
        for count, age, which in (
            (reading.backlog, reading.age, "the oldest"),
            (reading.waiting, reading.waiting_age, "the oldest message on a live queue"),
        ):
            if most is not None and count and (age is None or age > most):
                waited = "an unknown time" if age is None else span(age)
                found.append(f"{which} has waited {waited} ({_AGE.variable} is {span(most)})")
        return found

    def remarks(self, store: Store[Reading]) -> list[str]:
        return self.facts(store)

    def judge(self, report: Report) -> None:
        report.ok &= not report.unparsed_sources
        super().judge(report)
        report.verdict += " so far" if report.ok and report.not_reached else ""

    def advise_on_run(self, report: Report, fleet: Sequence[HostState], commands: Commands) -> Iterator[Advice]:
        return iter(()) if report.ok else super().advise_on_run(report, fleet, commands)
