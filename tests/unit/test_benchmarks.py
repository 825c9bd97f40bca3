"""The documented figures, and how `make bench` judges a run by them."""

import re

import pytest

from benchmarks import documented
from benchmarks.__main__ import KNOWN, lasting_problems, problems
from benchmarks.documented import Documented
from benchmarks.harness import Figure

ROWS = [Documented("replay", "a replay", 2, "times as long")]


def test_the_page_shows_the_figures_that_the_benchmarks_go_by():
    page, figures = documented.PAGE.read_text(encoding="utf-8"), documented.load()
    assert sorted(re.findall(r"^\| `ONLY=(\w+)`", page, re.MULTILINE)) == sorted(figures)
    assert set(figures) <= set(KNOWN)  # A benchmark that has never been recorded fails `make bench`.
    assert page == documented.with_tables(page, figures)


@pytest.mark.parametrize(
    ("value", "target", "is_regression", "distance"),
    [
        (2.5, {"at_most": 1.25}, False, "misses its target of at most 1.25 by 100%"),
        (2.7, {"at_most": 3}, True, "meets its target of at most 3 with 10% to spare"),
        (1.6, {"at_least": 2}, False, "misses its target of at least 2 by 20%"),
        (1.5, {"at_least": 1}, True, "meets its target of at least 1 with 50% to spare"),
        (9, {}, False, ""),
    ],
)
def test_a_run_fails_by_the_documented_figure_and_not_by_the_target(value, target, is_regression, distance):
    figure = Figure("replay", value, "x", **target)
    assert (len(problems(ROWS, [figure])), figure.distance) == (is_regression, distance)


def test_a_renamed_figure_fails_until_it_is_recorded():
    measured = [Figure("renamed", 1.2345, "x", at_most=2), Figure("for comparison", 1, "s")]
    assert [line.partition(":")[0] for line in problems(ROWS, measured)] == ["Not documented", "No longer measured"]
    rows = documented.recorded(ROWS, measured)
    assert problems(rows, measured) == []
    page = documented.with_tables("a\n| `ONLY=x` | figure |\n|---|---|\n| old | 1 |\n\nb\n", {"x": rows})
    assert page == "a\n| `ONLY=x` | figure |\n|---|---|\n| renamed | 1.23 x |\n\nb\n"
    assert documented.with_tables("a\n", {"x": rows}) == "a\n\n| `ONLY=x` | figure |\n|---|---|\n| renamed | 1.23 x |\n"


@pytest.mark.parametrize(
    ("runs", "regressions"),
    [([(2, 2)], 0), ([(9, 2), (2, 2)], 0), ([(9, 2), (2, 9)], 0), ([(9, 2), (9, 2)], 1)],
)
def test_a_regression_counts_if_the_same_figure_is_worse_twice(runs, regressions):
    rows = [*ROWS, Documented("flush", "a flush", 2, "times as long")]
    left = [[Figure(row.name, value, "x", at_most=3) for row, value in zip(rows, run)] for run in runs]
    assert (len(lasting_problems(rows, lambda: left.pop(0))), left) == (regressions, [])
