"""Whether the outage is over, as far as the stores' stamps can tell."""

from __future__ import annotations

from ...module_utils._common.times import parse_stamp
from .._text import counted, few, span
from .model import Outage, Report
from .wording import flags

QUIET_SECONDS = 300  # For how long nothing must have failed.


def judge_outage(report: Report) -> Outage | None:
    """None if nothing that is stuck has a time."""
    dated = [cause for cause in report.causes + report.waiting if cause.first and cause.last]
    if not dated:
        return None
    first, last = min(str(cause.first) for cause in dated), max(str(cause.last) for cause in dated)
    quiet = max(0, int((parse_stamp(report.finished) - parse_stamp(last)).total_seconds()))
    outage = Outage("over", first, last, quiet)
    jobs, now = report.totals.follow_up, report.totals.now
    if quiet < QUIET_SECONDS:
        outage.state = "recent"
    elif _is_incomplete(report):
        outage.state = "unknown"
    elif any(map(flags, report.rows)) or _attempts_failed(report):
        outage.state = "stuck"
    elif now and (now.backlog or now.damaged or now.quarantined):
        outage.state = "quiet"
    elif jobs and (jobs.waiting or jobs.unknown):
        outage.state = "unconfirmed"
    return outage


def _is_incomplete(report: Report) -> bool:
    unread = report.totals.unknown or report.not_reached or report.unparsed_sources
    undated = any(cause.left and not cause.last for cause in report.causes)
    return bool(unread or undated or (report.totals.now and report.totals.now.unrecognised))


def _attempts_failed(report: Report) -> bool:
    """The stores know nothing of this run's own failed attempts, so those causes have no time and no items."""
    return not report.ok and any(not cause.last and not cause.left for cause in report.causes)


def answer(report: Report, outage: Outage) -> tuple[str, str]:
    """To "is it over?": a few words, and what they rest on."""
    quiet, now = f"Nothing new has got stuck for {span(outage.quiet_seconds)}", report.totals.now
    if outage.state == "recent":
        return "Too early to say.", f"The latest item got stuck {span(outage.quiet_seconds)} before this report."
    if outage.state == "unknown":
        return "Not known.", f"{quiet}, as far as is known, but not everything could be read or has a time."
    if outage.state == "stuck":
        names = [row.name for row in report.rows if flags(row) or row.status != "ok"]
        return "No.", f"{quiet}, but work is not moving" + (f" on {few(names)}." if names else ".")
    if outage.state == "quiet" and now:
        left = counted(now.backlog + now.damaged + now.quarantined, "item")
        return "It has stopped, and work is left.", f"{quiet}. Still to recover: {left}."
    if outage.state == "unconfirmed":
        return "Not confirmed yet.", f"{quiet}, but not all replayed jobs are known to have succeeded."
    if report.only:
        return "In this part, yes.", f"{quiet}, and nothing is left in it. A survey of everything shows the rest."
    return "Yes.", f"{quiet}, and nothing is left."
