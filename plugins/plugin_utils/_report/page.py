"""The report as one HTML page that loads nothing and runs no script."""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...module_utils._common.times import parse_stamp
from .._text import few, one_line, span
from . import wording
from .chart import Axis
from .model import Report, StoreReport, Sums
from .outage import answer

_MOST_ROWS = 200  # Of causes, and of who did what.


def render_page(report: Report) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,  # pylint: disable=unidiomatic-typecheck
    )
    environment.filters.update(few=few, span=span, outcomes=_outcomes)
    environment.tests.update(eventful=wording.is_eventful)
    rows = wording.worst_first(report.shared_rows) + wording.worst_first(report.hosts)
    sizes = [counts.backlog + counts.damaged for row in rows for counts in (row.before, row.now) if counts]
    sizes += [row.account["found"] for row in rows if row.account]
    causes = sorted(report.causes + report.waiting, key=lambda cause: -cause.count)
    timelines = [cause.timeline for cause in causes if cause.timeline]
    return environment.get_template("page.html.j2").render(
        report=report,
        rows=rows,
        causes=causes,
        axis=Axis.covering(timelines, parse_stamp(report.finished).timestamp()) if timelines else None,
        words=wording,
        answer=answer,
        scale=max([1, *sizes]),
        most_rows=_MOST_ROWS,
    )


def _outcomes(sums: Sums | StoreReport) -> list[tuple[str, int]]:
    """A replayed job that has not been seen to succeed is not drawn as delivered."""
    counts = {name: count for name, count in (sums.account or {}).items() if name != "found"}
    unconfirmed = sums.follow_up.waiting + sums.follow_up.unknown if sums.follow_up else 0
    if unconfirmed:
        counts = {**counts, "delivered": counts["delivered"] - unconfirmed, "unconfirmed": unconfirmed}
    return list(counts.items())
