"""`make bench`: run benchmarks, show how far each figure is from its target, and fail on a regression."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import documented
from benchmarks.documented import Documented
from benchmarks.harness import Figure, progress

KNOWN = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def problems(rows: list[Documented], measured: list[Figure]) -> list[str]:
    by_name = {row.name: row for row in rows}
    found = []
    for figure in measured:
        row = by_name.pop(figure.name, None)
        if row and row.is_missed_by(figure):
            found.append(f"Regression: {figure.name} is {figure.value:.2f}, and {row.value:g} is documented.")
        elif figure.has_target and not row:
            found.append(f"Not documented: {figure.name}. Run again with RECORD=1.")
    return found + [f"No longer measured: {name}. Run again with RECORD=1." for name in by_name]


def describe(figure: Figure, rows: list[Documented]) -> str:
    before = [f"documented {row.value:g}" for row in rows if row.name == figure.name]
    notes = "; ".join(filter(None, [*before, figure.distance, figure.detail]))
    return f"{figure.name}\n    {figure.value:9.2f} {figure.unit:3} {notes}"


def measure(name: str, rows: list[Documented]) -> list[Figure]:
    measured: list[Figure] = importlib.import_module(f"benchmarks.bench_{name}").run()
    print(*(describe(figure, rows) for figure in measured), sep="\n", flush=True)
    return measured


def lasting_problems(rows: list[Documented], run: Callable[[], list[Figure]]) -> list[str]:
    """Among a hundred figures, some are off by chance. So one counts as worse only if a second run agrees."""
    measured, by_name = run(), {row.name: row for row in rows}
    worse = {figure.name for figure in measured if figure.name in by_name and by_name[figure.name].is_missed_by(figure)}
    if worse:
        progress("a figure is worse than documented, so this benchmark runs again")
        again = {figure.name: figure for figure in run() if figure.name in worse}
        measured = [again.get(figure.name, figure) for figure in measured]
    return problems(rows, measured)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {' '.join(KNOWN)}")
    parser.add_argument("--record", action="store_true", help="make this run's figures the documented ones")
    parser.add_argument("--tables", action="store_true", help="only rewrite the page's tables from figures.yml")
    arguments = parser.parse_args()
    names, figures = arguments.names or KNOWN, documented.load()
    if not set(names) <= set(KNOWN):
        parser.error(f"choose from: {' '.join(KNOWN)}")
    if arguments.tables:
        documented.save(figures)
        return 0
    found = []
    for number, name in enumerate(names, 1):
        progress(f"benchmark {number} of {len(names)}: {name}")
        rows = figures.get(name, [])
        if arguments.record:
            documented.save({**documented.load(), name: documented.recorded(rows, measure(name, rows))})
        else:
            found += lasting_problems(rows, partial(measure, name, rows))
    print(*found or ["The figures are recorded." if arguments.record else "Nothing has become worse."], sep="\n")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
