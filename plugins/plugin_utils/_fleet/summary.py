"""Turn what a run knows of its hosts into the rows of the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields

from ...module_utils._survey.entries import MOST_MATCHES
from ...module_utils._survey.queues import QueuesReading
from ...module_utils._survey.reading import Reading
from .._report.model import (
    Account,
    Cause,
    DecisionReport,
    KindLabel,
    MatchReport,
    QueueState,
    Report,
    Row,
    StoreReport,
    StoreState,
    Sums,
    Totals,
)
from .._report.sums import add_up
from .._run.scope import SEARCH
from .._run.state import HostState, QueueStore, Store
from .playbook import Playbook
from .sharing import distinct_stores
from .symptoms import obstacles


def summarise(playbook: Playbook, fleet: Sequence[HostState]) -> Report:
    """A shared store has a row of its own, apart from the hosts that list it."""
    kinds = playbook.kinds.values()
    own: dict[str, list[StoreReport]] = {state.host: [] for state in fleet}
    shared: dict[str, list[Row]] = {kind.section: [] for kind in kinds if kind.section}
    decisions, matches = [], []
    for listers, store in distinct_stores(fleet):
        described, section = _store(playbook, store, listers), playbook.kinds[store.kind].section
        if section and store.shared_as:
            shared[section].append(_row(store.name, [state.host for state in listers], [described]))
        else:
            own[listers[0].host].append(described)
        where = store.name if store.shared_as else listers[0].host
        decisions += [DecisionReport(where, store.name, **vars(one)) for one in _last_known(store).decisions]
        matches += _matches(where, store) if SEARCH in playbook.scope.given and not store.unknown else []
    hosts = [_row(state.host, [state.host], own[state.host], state) for state in fleet]
    rows = hosts + [row for section_rows in shared.values() for row in section_rows]
    stores, unknown = [store for row in rows for store in row.stores], sum(row.status == "unknown" for row in rows)
    return Report(
        playbook=playbook.name,
        check_mode=playbook.step.check_mode,
        outcomes=list(playbook.outcomes),
        kinds=[KindLabel(kind.name, kind.column, kind.section, kind.noun) for kind in kinds],
        totals=Totals(**vars(add_up(stores) if stores or not unknown else Sums()), unknown=unknown),
        hosts=hosts,
        shared=shared,
        causes=_causes(rows),
        decisions=sorted(decisions, key=lambda decision: decision.when, reverse=True),
        matches=matches[:MOST_MATCHES],
        ok=all(row.status == "ok" for row in rows),
    )


def _row(name: str, hosts: list[str], stores: list[StoreReport], state: HostState | None = None) -> Row:
    row = Row(**vars(add_up(stores)), name=name, hosts=hosts, stores=stores)
    if state:
        row.unknown, row.problems = state.unknown, _host_problems(state)
    if row.unknown or any(store.unknown for store in stores):
        row.status = "unknown"
        row.after = row.now = None  # A sum with a part missing would pass for the whole.
        row.before = row.before if stores and all(store.before for store in stores) else None
    elif row.problems or any(store.problems for store in stores):
        row.status = "failed"
    return row


def _host_problems(state: HostState) -> list[str]:
    found = [f"unknown: {state.unknown}"] if state.unknown else []
    found += [error for error in dict.fromkeys(state.errors) if error != state.unknown]
    return found + ([f"not started, because {state.stopped_by} went first and failed"] if state.stopped_by else [])


def _store(playbook: Playbook, store: Store[Reading], listers: list[HostState]) -> StoreReport:
    if store.unknown:
        problems = [*store.errors, f"unknown: {store.unknown}"]
    else:  # Hosts may have limits of their own.
        problems = [problem for state in listers for problem in playbook.problems(store, state)]
        problems += [f"unknown: {part}" for part in store.latest.unknown]
    # What was set aside or resolved since is a cause of the incident all the same.
    causes = (Counter(store.before.causes) | Counter(_last_known(store).causes)) + Counter(store.causes)
    return StoreReport(
        kind=store.kind,
        name=store.name,
        path=store.path,
        unknown=store.unknown or "; ".join(store.latest.unknown) or None,
        before=_state(store.before),
        after=_state(store.after),
        now=_state(store.latest),
        account=_account(playbook, store),
        follow_up=store.follow_up if isinstance(store, QueueStore) else None,
        problems=list(dict.fromkeys(problems)),
        remarks=[] if store.unknown else playbook.remarks(store),
        actions=store.actions,
        rate=store.rate,
        causes=dict(causes),
        undo_run_id=store.undo_run_id if isinstance(store, QueueStore) else None,
        items=_last_known(store).items,
    )


def _matches(where: str, store: Store[Reading]) -> list[MatchReport]:
    """One that has not failed itself waits for whatever holds up its store."""
    reading, found = store.latest, []
    for match in reading.matches:
        detail = reading.details.get(match.cause)
        why = match.cause if detail else ", ".join([match.cause, *obstacles(reading)])
        cause = detail.id if detail else None
        found.append(MatchReport(where, store.name, match.place, match.id, match.time, why, cause))
    return found


def _last_known(store: Store[Reading]) -> Reading:
    return store.before if store.latest.error else store.latest


def _state(reading: Reading | None) -> StoreState | None:
    if reading is None or reading.error:
        return None
    state = StoreState(
        **{field.name: getattr(reading, field.name) for field in fields(StoreState) if field.name != "queues"}
    )
    for name, queue in reading.queues.items() if isinstance(reading, QueuesReading) else ():
        expires_in = reading.seconds_until(queue.expires_at) if queue.backlog else None
        state.queues[name] = QueueState(queue.backlog, queue.waiting, queue.stalled, queue.consumers, expires_in)
    return state


def _account(playbook: Playbook, store: Store[Reading]) -> Account | None:
    """`found` is more than was there at first if items arrived during the run, and were dealt with or are stuck too."""
    if not playbook.outcomes or store.before.error:
        return None
    counts = playbook.count_outcomes(store)
    return {"found": counts.total, **{name: getattr(counts, name) for name in playbook.outcomes}}


def _causes(rows: Sequence[Row]) -> list[Cause]:
    causes: dict[str, Cause] = {}
    for row in rows:
        for text, count in sum((Counter(store.causes) for store in row.stores), Counter[str]()).items():
            cause = causes.setdefault(text, Cause(text, 0, []))
            cause.count += count
            cause.where.append(row.name)
    return sorted(causes.values(), key=lambda cause: -cause.count)
