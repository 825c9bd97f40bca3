"""`make bench`: run the benchmarks named on the command line, or all, and fail if a target is missed."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from benchmarks.harness import Figure, progress


def main() -> int:
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    names = sys.argv[1:] or known
    if not set(names) <= set(known):
        raise SystemExit(f"Choose from: {' '.join(known)}")
    figures: list[Figure] = []
    for number, name in enumerate(names, 1):
        progress(f"benchmark {number} of {len(names)}: {name}")
        figures += importlib.import_module(f"benchmarks.bench_{name}").run()
    width = max(len(figure.name) for figure in figures)
    for figure in figures:
        bound = f"<= {figure.at_most:g}" if figure.at_most else f">= {figure.at_least:g}" if figure.at_least else ""
        verdict = ("met" if figure.met else "MISSED") if bound else ""
        print(f"{figure.name:{width}}  {figure.value:9.2f} {figure.unit:3} {bound:8} {verdict:6}  {figure.detail}")
    return 0 if all(figure.met for figure in figures) else 1


if __name__ == "__main__":
    sys.exit(main())
