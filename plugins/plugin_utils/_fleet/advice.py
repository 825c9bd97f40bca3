"""The commands to run next, as far as they are the same for every kind of store."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...module_utils._survey.reading import Reading
from .._kinds.kind import StoreKind
from .._report.model import Report
from .._run.commands import Advice, Commands
from .._run.state import HOLDER, HostState, QueueStore, Store
from .._text import few
from .sharing import distinct_stores

Kinds = Mapping[str, StoreKind[Any]]
_MOST_OF_A_TOPIC = 2
_MOST_CAUSES = 10  # That get advice. The report has the commands of all.


def advise_on_stores(kinds: Kinds, fleet: Sequence[HostState], commands: Commands) -> list[Advice]:
    """What many hosts have in common is said once."""
    found = [one for host, store in _known(fleet) for one in kinds[store.kind].advise(host, store, commands)]
    return list({(advice.why, *advice.commands): advice for advice in found}.values())


def advise_on_causes(report: Report, fleet: Sequence[HostState]) -> list[Advice]:
    """In the report's order. A cause that is all there is gets none, if a plain recover would replay it."""
    stores = [store for dummy, store in _known(fleet)]
    causes = [cause for cause in report.causes if cause.left]
    if len(causes) == 1 and not report.waiting and causes[0].left == sum(s.latest.replayable or 0 for s in stores):
        return []
    advice = []
    for cause in [cause for cause in causes if cause.replays][:_MOST_CAUSES]:
        (replay,) = cause.replays
        why = f"Replay only the cause {cause.id}: {cause.left} x {cause.cause}"
        why = f"{cause.caution}, r{why[1:]}" if cause.caution else why
        if any(cause.cause in s.latest.causes and s.latest.backlog for s in stores if not isinstance(s, QueueStore)):
            why += ". What else waits there is sent too"
        advice.append(Advice("replay_cause", why, replay.commands, last=True))
    return advice


def varied(advice: Sequence[Advice]) -> list[Advice]:
    """Only the first few are shown, so one topic on many hosts must not push the others out of sight."""
    seen: Counter[str] = Counter()

    def rank(one: Advice) -> tuple[bool, bool]:
        seen[one.topic] += 1
        return seen[one.topic] > _MOST_OF_A_TOPIC, one.last

    return sorted(advice, key=rank)


def advise_to_recover(
    kinds: Kinds, fleet: Sequence[HostState], commands: Commands, **variables: Any
) -> Iterator[Advice]:
    stores = [store for dummy, store in _known(fleet)]
    recover = commands.recover(**variables)
    if any(HOLDER in store.latest.held_by or store.latest.stopped_by_recover for store in stores):
        yield Advice("finish", "Unless a recover is running, finish the one that was interrupted", [recover])
    elif any(kinds[store.kind].can_move(store) for store in stores):
        yield Advice("recover", "See the plan, then recover", [commands.recover("--check", **variables), recover])


def advise_on_unknown(fleet: Sequence[HostState], commands: Commands) -> Iterator[Advice]:
    lost = [state.host for state in fleet if state.unreachable]
    if lost:
        yield Advice("ping", f"See whether {few(lost)} can be reached", [commands.module(lost, "ansible.builtin.ping")])
    reached = (state for state in fleet if not state.unreachable)
    unread = [
        state.host
        for state in reached
        if state.unknown or any(store.unknown or store.latest.unknown for store in state.stores)
    ]
    if unread:
        again = commands.playbook("survey", limit=",".join(unread))
        yield Advice("look_again", f"Mend what is unknown on {few(unread)}, and look again", [again])


def _known(fleet: Sequence[HostState]) -> list[tuple[str, Store[Reading]]]:
    return [(listers[0].host, store) for listers, store in distinct_stores(fleet) if not store.unknown]
