"""The report on the console: one short table, however large the fleet is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._text import counted, few, one_line, span
from .model import Cause, Report, Row, StoreReport, Sums
from .outage import answer
from .wording import (
    actions,
    findings,
    follow_up_sentence,
    headline,
    is_eventful,
    match_sentences,
    notes,
    period,
    said_once,
    scope_sentences,
    state_of,
    worst_first,
)

_MOST_ROWS = 15
_MOST_LINES = 10
_MOST_ADVICE = 5


def render_table(report: Report) -> str:
    """Without the warnings, which Ansible prints."""
    rows = eventful_rows(report)
    lines = [headline(report), "", *aligned(cells(report, rows)), *table_footnotes(report, rows)]
    for title, texts in sections(report, rows, with_warnings=False).items():
        lines += ["", f"{title}:", *(f"  {text}" for text in texts)]
    if report.next:
        lines += ["", "Next:"]
        for advice in report.next[:_MOST_ADVICE]:
            lines += [f"  # {advice.why}", *(f"  {command}" for command in advice.commands)]
        lines += ["  # The report has more."] if len(report.next) > _MOST_ADVICE else []
    return "\n".join(map(one_line, lines))


def eventful_rows(report: Report) -> list[Row]:
    return worst_first(row for row in report.shared_rows + report.hosts if is_eventful(row))


def cells(report: Report, rows: Sequence[Row]) -> list[list[str]]:
    """The headings, the worst of `rows`, and the total."""
    stores = [store for dummy, store in report.stores()]
    kinds = [kind for kind in report.kinds if any(store.kind == kind.name for store in stores)]
    names = ["found", *report.outcomes]

    def numbers(sums: Sums, stores: Sequence[StoreReport], unknown: bool) -> list[str]:
        blank = "?" if unknown else "-"
        if report.outcomes:
            return [str(sums.account[name]) if sums.account else blank for name in names]
        backlogs = [
            _backlog([store for store in stores if store.kind == kind.name]) if stores else blank for kind in kinds
        ]
        if not stores or not sums.now:
            return [*backlogs, blank, blank]
        age = "-" if sums.now.age is None else span(sums.now.age)
        return [*backlogs, str(sums.now.quarantined + sums.now.damaged), age]

    heads = (
        [name.upper() for name in names] if report.outcomes else [*(k.column for k in kinds), "QUARANTINED", "OLDEST"]
    )
    incomplete = bool(report.totals.unknown)
    return [
        ["", *heads, "STATE"],
        *([row.name, *numbers(row, row.stores, row.status == "unknown"), state_of(row)] for row in rows[:_MOST_ROWS]),
        ["total known" if incomplete else "total", *numbers(report.totals, stores, incomplete), ""],
    ]


def table_footnotes(report: Report, rows: Sequence[Row]) -> list[str]:
    quiet = [row.name for row in report.rows if row.stores and not is_eventful(row)]
    lines = [f"The report has {counted(len(rows) - _MOST_ROWS, 'more row')}."] if len(rows) > _MOST_ROWS else []
    lines += [f"Not shown, as nothing is stuck there: {few(quiet)}."] if quiet and rows else []
    lines += scope_sentences(report)
    return lines + ([follow_up_sentence(report.totals.follow_up)] if report.totals.follow_up else [])


def sections(report: Report, rows: Sequence[Row], with_warnings: bool = True) -> dict[str, list[str]]:
    """By title. What was done to a store that still fails is a finding, since that is often the reason."""
    shows_actions = report.is_plan or report.lists_actions
    has_one_place = sum(bool(row.stores) for row in report.rows) == 1
    found = {
        "Expiring": _expiring(report),
        "Causes": [_cause(one, has_one_place) for one in report.causes],
        "Matches": match_sentences(report),
        "Plan" if report.is_plan else "Done": said_once(rows, actions) if shows_actions else [],
        "Findings": said_once(rows, lambda row: findings(row) + ([] if shows_actions else actions(row, True))),
        "When": _when(report),
        "Notes": notes(report, with_warnings),
    }
    return {
        title: lines[:_MOST_LINES]
        + ([f"and {len(lines) - _MOST_LINES} more in the report"] if lines[_MOST_LINES:] else [])
        for title, lines in found.items()
        if lines
    }


def _cause(cause: Cause, has_one_place: bool) -> str:
    where = "" if has_one_place else f", on {few(cause.where)}"
    left = "" if cause.left == cause.count else f" ({cause.left} left)"
    return f"{cause.id}  " * bool(cause.id) + f"{cause.count} x {cause.cause}{where}{left}"


def _expiring(report: Report) -> list[str]:
    """The soonest first."""
    queues = [
        (queue.expires_in, name, store.name, queue.backlog)
        for dummy, store in report.stores()
        for name, queue in (store.now.queues.items() if store.now else ())
        if queue.expires_in is not None
    ]
    return [
        f"In {span(seconds)}, {store} starts to delete the {counted(count, 'failed job')} of {name}."
        for seconds, name, store, count in sorted(queues)
    ]


def _when(report: Report) -> list[str]:
    outage = report.outage
    return (
        [f"{period(outage.first, outage.last)} UTC. Is it over? {' '.join(answer(report, outage))}"] if outage else []
    )


def _backlog(stores: Sequence[StoreReport]) -> str:
    known = [store.now for store in stores if store.now]
    if not known:
        return "?" if stores else "-"
    count = "absent" if all(state.absent for state in known) else str(sum(state.backlog for state in known))
    return count if len(known) == len(stores) and not any(store.unknown for store in stores) else f"{count}+?"


def aligned(table: Sequence[Sequence[str]]) -> Iterator[str]:
    table = [[one_line(cell) for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(*table)]
    for name, *numbers, state in table:
        padded = [name.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(numbers, widths[1:])), state]
        yield "  ".join(padded).rstrip()
