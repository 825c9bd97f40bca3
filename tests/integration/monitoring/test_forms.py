"""The metrics, the Markdown and what counts as news, for reports of every shape."""

import re

import pytest
from markdown_it import MarkdownIt

from ansible_collections.outage.recovery.plugins.plugin_utils._report.markdown import MOST_CHARACTERS, render_markdown
from ansible_collections.outage.recovery.plugins.plugin_utils._report.metrics import marked_unfinished, render_metrics
from ansible_collections.outage.recovery.plugins.plugin_utils._report.model import NextStep
from ansible_collections.outage.recovery.plugins.plugin_utils._report.news import Situation, situation
from tests.support.prometheus import node_exporter, promtool, series, values
from tests.support.reports import report, row, store

RUN = {"fleet": "", "playbook": "survey"}
ODD = 'a"} 1\n\\n é\udcff ```\n# <b>*x*</b> <!channel> <@U1> <https://example.com|here> {{ 7*7 }}\\'


def metrics(given, run=None, reads_all=True):
    return render_metrics(given, run or RUN, ["database"], reads_all)


@pytest.mark.parametrize(
    ("given", "names"),
    [(store(unknown="denied"), {"unknown"}), (store(absent=True), {"unknown", "absent"})],
)
def test_what_was_not_counted_has_no_counts(given, names):
    text = metrics(report(row("web1", given)))
    assert set(re.findall(r'outage_recovery_(\w+){.*store="/srv', text)) == names


def test_an_age_is_left_out_if_it_is_unknown():
    stores = [store("undated", backlog=1), store("empty"), store("old", backlog=1, age=1e7 + 1)]
    text = metrics(report(row("web1", *stores)))
    assert [values(text, "oldest_age_seconds", store=one.name) for one in stores] == [[], [0], [10000001]]


def test_a_run_that_read_only_a_part_has_no_backlog():
    work = store("db", "database", backlog=2, account={"found": 5, "flushed": 3, "remaining": 2})
    text = metrics(report(shared=[row("db", work)]), reads_all=False)
    assert (values(text, "items"), values(text, "backlog"), values(text, "stalled")) == ([3, 2], [], [])


def test_node_exporter_takes_every_series_of_every_file(tmp_path):
    names = ["db", "db", "db #2", "db", ODD, "x" * 999 + "1", "x" * 999 + "2"]
    given = report(row(ODD, store(ODD)), shared=[row(name, store(name, "database", backlog=1)) for name in names])
    files = {
        "survey": metrics(given),
        "gate": marked_unfinished(metrics(given, gate := {**RUN, "playbook": "gate"}), gate),
        "eu.survey": metrics(given, {**RUN, "fleet": "eu"}),
        "flush": marked_unfinished("", {**RUN, "playbook": "flush"}),
    }
    for name, text in files.items():
        (tmp_path / f"{name}.prom").write_text(text, encoding="utf-8")
        promtool("check", "metrics", stdin=text)
    with node_exporter(tmp_path) as scrape:
        found = scrape()
    assert len(series(found)) == sum(len(series(text)) for text in files.values())
    assert sum(values(found, "failed_jobs", playbook="gate")) == len(names)


def test_users_text_stays_text_in_markdown():
    given = report(row(ODD, store(ODD, unknown=ODD)), reason=ODD, operator=ODD, warnings=["```", "````x", "~~~"])
    given.next = [NextStep("a", ODD, ["echo '<!here>'"]), NextStep("b", "Look", ["echo 'a <b> `c`'"])]
    text = render_markdown(given, [ODD])
    outside = [token.content for token in MarkdownIt().parse(text) if token.type != "fence" and token.content]
    assert outside == ["**survey: complete (1 host)**", "Findings:", "Notes:", "Next:"]
    assert not re.search("<[!@h]", text)
    assert re.findall("echo.*", text) == ["echo 'a <b> `c`'"]
    text.encode()


@pytest.mark.parametrize("length", [5, 5000])
def test_the_markdown_of_a_large_fleet_is_short_and_starts_with_the_worst(length):
    hosts = [row(f"{'w' * length}{n}", store(backlog=n + 1, age=60)) for n in range(1000)]
    hosts += [row(f"down{n}", store(unknown=f"{n} " + "e" * length)) for n in range(7)]
    given = report(*hosts, warnings=[f"{n}" * length for n in range(50)], reason="r" * length)
    given.next = [NextStep("a", "y" * length, ["z" * 390] * 2)] * 50
    text = render_markdown(given)
    assert len(text) <= MOST_CHARACTERS
    assert text.index("down0") < text.index("w999") < text.rindex("500500")
    assert "The full report has 997 more." in text
    assert text.count("```") % 2 == 0


@pytest.mark.parametrize(
    ("before", "after", "is_news"),
    [
        ({}, {"backlog": 1, "age": 5}, True),
        ({"backlog": 1, "age": 5}, {}, True),
        ({"backlog": 3, "age": 5}, {"backlog": 29, "age": 9000}, False),
        ({"backlog": 3, "age": 5}, {"backlog": 30, "age": 9000}, True),
        ({"backlog": 30}, {"backlog": 1}, False),
        ({}, {"backlog": 500, "age": 899, "served": True}, False),
        ({}, {"backlog": 1, "age": 900, "served": True}, True),
        ({}, {"backlog": 1, "served": True}, True),
        ({}, {"waiting": 500}, False),
        ({"absent": True}, {}, False),
        ({"backlog": 1}, {"backlog": 1, "uncertain": 1}, True),
        ({"unknown": "refused"}, {"unknown": "timed out"}, False),
        *(({}, {name: 1}, True) for name in ("stalled", "poison", "quarantined", "damaged", "unrecognised")),
        *(({}, {name: ["x"]}, True) for name in ("held_by", "faults", "unknown")),
    ],
)
def test_what_is_news(before, after, is_news):
    told, current = (situation(report(row("web1", store(**counts)))) for counts in (before, after))
    assert current.differs_from(told) == is_news


def test_the_same_trouble_on_another_host_is_news():
    one, two = (situation(report(*(row(f"web{n}", store(backlog=1)) for n in range(count)))) for count in (1, 2))
    assert two.differs_from(one)


def test_a_new_verdict_is_news_but_a_first_good_one_is_not():
    done, unsure, failed = (
        situation(report(verdict=verdict, ok=verdict != "FAILED")) for verdict in ("done", "not clear yet", "FAILED")
    )
    assert done.differs_from(unsure)
    assert [one.differs_from(Situation()) for one in (done, failed)] == [False, True]
