"""Whether a report is news. The verdict alone would not say: a survey is `complete` while work gets stuck."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from .model import Report, Row, StoreReport

_PATIENCE_SECONDS = 15 * 60  # With a backlog that a running process is sending.
_GROWTH = 10
_UNMOVED = ("found", "excluded", "uncertain", "remaining")


@dataclass
class Situation:
    """The default is that all is well."""

    ok: bool = True
    verdict: str | None = None
    troubles: list[str] = field(default_factory=list)  # Each is a place and a word, without a count or an age.
    stuck: int = 0

    def differs_from(self, told: Situation) -> bool:
        has_grown = self.stuck >= _GROWTH * max(1, told.stuck)
        has_turned = self.ok != told.ok or told.verdict not in (None, self.verdict)
        return has_turned or has_grown or self.troubles != told.troubles


def situation(report: Report) -> Situation:
    troubles = {f"{row.name}: {word}" for row in report.rows for word in _of_row(row)}
    troubles |= {f"{source}: not parsed" for source in report.unparsed_sources}
    stuck = sum(_stuck(store) for dummy, store in report.stores())
    return Situation(report.ok, report.verdict, sorted(troubles), stuck)


def moved_work(report: Report) -> bool:
    return any(count for outcome, count in (report.totals.account or {}).items() if outcome not in _UNMOVED)


def _of_row(row: Row) -> Iterator[str]:
    if row.status != "ok":
        yield row.status
    for store in row.stores:
        yield from (f"{store.kind} {store.name}: {word}" for word in _of_store(store))


def _of_store(store: StoreReport) -> list[str]:
    now = store.now
    if store.unknown or not now:
        return ["unknown"]
    found = {
        "stuck": _stuck(store),
        "blocked": now.uncertain,
        "held": now.is_held,
        "stalled": now.stalled,
        "poison": now.poison,
        "quarantined": now.quarantined or now.damaged,
        "unrecognised": now.unrecognised,
        "faulty": now.faults,
    }
    return [word for word, holds in found.items() if holds]


def _stuck(store: StoreReport) -> int:
    """A busy store nearly always has something on its way."""
    now = store.now
    if not now or (now.served and now.age is not None and now.age < _PATIENCE_SECONDS):
        return 0
    return now.backlog
