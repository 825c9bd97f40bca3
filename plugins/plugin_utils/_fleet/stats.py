"""The verdict for other programs. AWX makes variables of it, which are templates, so it holds nobody's text."""

from __future__ import annotations

from dataclasses import asdict

from .._report.model import Report
from .._report.wording import headline


def verdict_of(report: Report) -> dict[str, object]:
    return {
        "playbook": report.playbook,
        "ok": report.ok,
        "verdict": report.verdict,
        "summary": headline(report),
        "finished": report.finished,
        "not_reached": len(report.not_reached),
        "totals": asdict(report.totals),
    }


def stats_of(report: Report, name: str) -> dict[str, object]:
    """Each playbook has a key of its own, since a workflow merges those of all its jobs."""
    return {f"outage_recovery_{name.replace('-', '_')}": verdict_of(report)}
