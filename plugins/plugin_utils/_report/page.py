"""The report as one HTML page that loads nothing. Only its browser of the failures has a script."""

from __future__ import annotations

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...module_utils._common.times import parse_stamp
from .._text import few, one_line, span
from . import wording
from .chart import Axis
from .model import Report, StoreReport, Sums
from .outage import answer
from .page_failures import failures_of, pack

_MOST_ROWS = 200  # Of causes, and of who did what.
_MOST_WITHOUT_SCRIPTS = 50
_MOST_BYTES = 9_800_000
_HERE = Path(__file__).parent


def render_page(report: Report) -> str:
    environment = Environment(
        loader=FileSystemLoader(_HERE),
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
    finished = parse_stamp(report.finished).timestamp()
    failures, now = failures_of(report), report.totals.now
    script = (_HERE / "page.js").read_text(encoding="utf-8") if failures else ""
    page = environment.get_template("page.html.j2").render(
        report=report,
        rows=rows,
        causes=causes,
        axis=Axis.covering(timelines, finished) if timelines else None,
        words=wording,
        answer=answer,
        scale=max([1, *sizes]),
        most_rows=_MOST_ROWS,
        finished=int(finished),
        failures=failures,
        stuck=max(now.backlog if now else 0, sum(cause.left for cause in causes)),
        most_without_scripts=_MOST_WITHOUT_SCRIPTS,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    if not failures:
        return page
    packed = pack(report, failures, _MOST_BYTES - len(page.encode()) - len(script))
    scripts = f'<script id="packed" type="text/plain">{packed}</script>\n<script>{script}</script>\n'
    return page.replace("</body>", f"{scripts}</body>")


def _outcomes(sums: Sums | StoreReport) -> list[tuple[str, int]]:
    """A replayed job that has not been seen to succeed is not drawn as delivered."""
    counts = {name: count for name, count in (sums.account or {}).items() if name != "found"}
    unconfirmed = sums.follow_up.waiting + sums.follow_up.unknown if sums.follow_up else 0
    if unconfirmed:
        counts = {**counts, "delivered": counts["delivered"] - unconfirmed, "unconfirmed": unconfirmed}
    return list(counts.items())
