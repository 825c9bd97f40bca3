"""The figures that docs/performance.md shows. They are kept in figures.yml, from which its tables are made."""

from __future__ import annotations

import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import yaml

from benchmarks.harness import Figure

DATA = Path(__file__).with_name("figures.yml")
PAGE = Path(__file__).parents[1] / "docs/performance.md"
_HEADING = "# `make bench RECORD=1` writes each `value`. After any other edit, run `python -m benchmarks --tables`.\n"
_USUAL_SPREAD = 1.3
_TABLE = re.compile(r"^\| `ONLY=(\w+)` \|.*\n(?:\|.*\n)*", re.MULTILINE)


@dataclass(frozen=True)
class Documented:
    name: str  # That of its Figure.
    says: str  # The page's words for what was measured.
    value: float
    unit: str
    spread: float = _USUAL_SPREAD  # A healthy run can be worse by this factor.

    def is_missed_by(self, figure: Figure) -> bool:
        """The side on which a figure has its target tells which way is worse."""
        too_high = figure.at_most is not None and figure.value > self.value * self.spread
        return too_high or (figure.at_least is not None and figure.value < self.value / self.spread)


Figures = dict[str, list[Documented]]  # By benchmark.


def load() -> Figures:
    stored = yaml.safe_load(DATA.read_text(encoding="utf-8"))
    return {benchmark: [Documented(**row) for row in rows] for benchmark, rows in stored.items()}


def save(figures: Figures) -> None:
    def fields(row: Documented) -> dict[str, object]:
        return {key: value for key, value in asdict(row).items() if (key, value) != ("spread", _USUAL_SPREAD)}

    stored = {benchmark: list(map(fields, rows)) for benchmark, rows in figures.items()}
    DATA.write_text(_HEADING + yaml.safe_dump(stored, sort_keys=False, width=200), encoding="utf-8")
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8"), figures), encoding="utf-8")


def recorded(rows: list[Documented], measured: list[Figure]) -> list[Documented]:
    """A new figure is documented if it has a target. One that is no longer measured is dropped."""
    known = {row.name: row for row in rows}
    return [
        replace(known.get(one.name) or Documented(one.name, one.name, 0, one.unit), value=_rounded(one.value))
        for one in measured
        if one.name in known or one.has_target
    ]


def with_tables(page: str, figures: Figures) -> str:
    """A new benchmark's table goes at the end, and can then be moved."""

    def table(found: re.Match[str]) -> str:
        rows = (f"| {row.says} | {f'{row.value:,g} {row.unit}'.strip()} |\n" for row in figures.get(found[1], []))
        return f"| `ONLY={found[1]}` | figure |\n|---|---|\n{''.join(rows)}"

    new = [name for name in figures if name not in _TABLE.findall(page)]
    return _TABLE.sub(table, page + "".join(f"\n| `ONLY={name}` |\n" for name in new))


def _rounded(value: float) -> float:
    return round(value) if value >= 20 else float(f"{value:.{3 if value >= 1 else 2}g}")
