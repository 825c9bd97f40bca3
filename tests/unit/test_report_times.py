"""Timelines, their axis, the answer to "is it over?", and the backlog of earlier runs."""

import json
import os
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.outage.recovery.plugins.module_utils._common.timeline import MOST_STEPS, Tally, added, overlaid
from ansible_collections.outage.recovery.plugins.module_utils._common.times import parse_stamp
from ansible_collections.outage.recovery.plugins.module_utils._survey.queues import FollowUp
from ansible_collections.outage.recovery.plugins.plugin_utils._report import history
from ansible_collections.outage.recovery.plugins.plugin_utils._report.chart import Axis
from ansible_collections.outage.recovery.plugins.plugin_utils._report.outage import answer, judge_outage
from tests.support.ansible import ROOT
from tests.support.reports import NOW, cause, large_report

SECONDS = parse_stamp(NOW).timestamp()
TIMES = st.builds(
    lambda start, gap, count: [start + gap * n for n in range(count)],
    st.integers(0, 2 * 10**9),
    st.integers(0, 10**8),
    st.integers(1, 400),
)


def timeline_of(times):
    tally = Tally()
    for seconds in times:
        tally.add(seconds)
    return tally.timeline()


@given(TIMES, TIMES)
def test_counts_stay_exact_and_bounded_however_they_are_merged_and_drawn(some, others):
    whole = timeline_of(some + others)
    assert added([timeline_of(others), None, timeline_of(some)]) == whole == overlaid(whole, timeline_of(some))
    assert dict(whole["counts"]) == Counter(seconds - seconds % whole["step"] for seconds in some + others)
    assert len(whole["counts"]) <= MOST_STEPS
    axis = Axis.covering([timeline_of(some), timeline_of(others)], SECONDS)
    lane = axis.lane(whole)
    assert sum(one.items for one in lane.bars) + lane.outside == len(some + others)
    assert all(0 <= one.left <= one.left + one.width < 100.1 for one in lane.bars)
    assert len(axis.ticks()) <= 5


def test_one_old_or_future_item_does_not_crush_the_outage():
    timeline = cause("down", [], [90 * 86400, *range(1800, 3600, 10), -86400]).timeline
    axis = Axis.covering([timeline], SECONDS)
    assert (axis.step, axis.lane(timeline).outside, axis.reaches_now) == (60, 2, True)


@pytest.mark.parametrize(
    ("backlog", "change", "state", "words"),
    [
        (0, lambda report: None, "over", "Yes."),
        (5, lambda report: None, "quiet", "It has stopped, and work is left."),
        (0, lambda report: report.waiting.append(cause("down", [], [299])), "recent", "Too early to say."),
        (0, lambda report: setattr(report.totals, "unknown", 1), "unknown", "Not known."),
        (0, lambda report: report.not_reached.append("web2"), "unknown", "Not known."),
        (0, lambda report: setattr(report.hosts[0].stores[0].now, "stalled", 1), "stuck", "No."),
        (
            5,
            lambda report: setattr(report.causes[0], "last", None) or report.waiting.append(cause("x", [], [900])),
            "unknown",
            "Not known.",
        ),
        (
            0,
            lambda report: setattr(report.totals, "follow_up", FollowUp(waiting=1)),
            "unconfirmed",
            "Not confirmed yet.",
        ),
    ],
)
def test_over_needs_evidence(backlog, change, state, words):
    report = large_report(1, backlog)
    change(report)
    outage = judge_outage(report)
    assert (outage.state, answer(report, outage)[0]) == (state, words)


def keep(directory, hosts, backlog, minute):
    report = large_report(hosts, backlog, f"2027-01-05T11:{minute:02}:00Z")
    path = directory / f"history/20270105T11{minute:02}00Z-survey.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(report.as_json()))
    return path


def test_earlier_runs_count_only_this_runs_stores_and_damage_is_passed_over(tmp_path):
    keep(tmp_path, 3, 10, 1)
    keep(tmp_path, 1, 7, 2)
    whole = keep(tmp_path, 2, 1, 3).read_text()
    damaged = ["", whole[:500], "[]", "[" * 100_000, '{"hosts": [{"stores": 1}]}']
    damaged += [whole.replace('"backlog": 1', f'"backlog": {count}') for count in ("NaN", "1e999", "-1", "null")]
    for minute, text in enumerate(damaged, 4):
        keep(tmp_path, 1, 1, minute).write_text(text)
    os.mkfifo(tmp_path / "history/20270105T115900Z-gate.json")
    runs = history.earlier_runs(tmp_path, large_report(2))
    assert [(run.backlog, run.unread) for run in runs] == [(20, 0), (7, 1), (2, 0), (10, 0)]


def test_only_the_newest_files_are_read(tmp_path, monkeypatch):
    size = max(keep(tmp_path, 1, minute, minute).stat().st_size for minute in range(6))
    monkeypatch.setattr(history, "MOST_RUNS", 4)
    assert [run.backlog for run in history.earlier_runs(tmp_path, large_report(1, 9))] == [2, 3, 4, 5, 9]
    monkeypatch.setattr(history, "MOST_BYTES", 2 * size)
    assert [run.backlog for run in history.earlier_runs(tmp_path, large_report(1, 9))] == [4, 5, 9]


def test_a_report_of_release_1_0_counts(tmp_path):
    shutil.copytree(ROOT / "tests/samples/report-1.0", tmp_path / "history")
    report = large_report(1)
    report.hosts[0].name = "web1"
    assert [run.backlog for run in history.earlier_runs(tmp_path, report)] == [4, 5]
