"""The shipped alert rules, evaluated by promtool on the series that the collection writes."""

import json
import re

import pytest
import yaml

from ansible_collections.outage.recovery.plugins.plugin_utils._report.metrics import marked_unfinished, render_metrics
from ansible_collections.outage.recovery.plugins.plugin_utils._report.model import QueueState
from tests.support.ansible import ROOT
from tests.support.prometheus import promtool, series
from tests.support.reports import report, row, store

RULES = ROOT / "docs/examples/prometheus-alerts.yml"
RUN = {"fleet": "", "playbook": "survey"}
MINUTES = 90


def metrics(*hosts, run=None, **more):
    return render_metrics(report(*hosts, **more), run or RUN, ["database"], reads_all=True)


def on_host(**counts):
    return metrics(row("web1", store(**counts)))


def in_database(**counts):
    return metrics(shared=[row("db", store("db", "database", **counts))])


def scraped(text, runs_for=MINUTES, exists_for=MINUTES):
    """Once a minute. A survey ends in each of the first `runs_for` minutes."""
    for name, value in series(text).items():
        is_time = "run_timestamp" in name
        points = [60 * min(minute, runs_for) if is_time else value for minute in range(exists_for + 1)]
        yield {"series": name, "values": " ".join(f"{point:.0f}" for point in points) + " stale"}


QUIET = on_host()
CASES = {
    "all is well": (scraped(QUIET), None),
    "work is on its way": (scraped(on_host(backlog=50, age=20)), None),
    "a store is absent": (scraped(on_host(absent=True)), None),
    "an old gate was closed": (
        [
            *scraped(QUIET),
            *scraped(metrics(row("web1", store(uncertain=1)), run={**RUN, "playbook": "gate"}), runs_for=0),
        ],
        None,
    ),
    "the timer has stopped": (scraped(QUIET, runs_for=10), "SurveyStopped"),
    "one fleet's file is gone": (
        [*scraped(QUIET), *scraped(metrics(run={**RUN, "fleet": "eu"}), exists_for=10)],
        "SurveyStopped",
    ),
    "it has never run": ([], "SurveyMissing"),
    "it does not finish": (scraped(marked_unfinished(QUIET, RUN)), "SurveyUnfinished"),
    "a host is down": (scraped(metrics(row("web1", unknown="no route"))), "Unknown"),
    "a store cannot be read": (scraped(on_host(unknown="denied")), "Unknown"),
    "a source did not parse": (scraped(metrics(unparsed_sources=["eu.yml"])), "HostsLeftOut"),
    "a batch was not reached": (scraped(metrics(not_reached=["web9"])), "HostsLeftOut"),
    "an old backlog": (scraped(on_host(backlog=1, age=901)), "BacklogOld"),
    "a backlog without times": (scraped(on_host(backlog=1)), "BacklogUndated"),
    "failed jobs": (scraped(in_database(backlog=3, age=9000)), "FailedJobs"),
    "failed jobs that expire soon": (scraped(in_database(expires_in=3600)), "FailedJobsExpire"),
    "failed jobs that expire in a week": (scraped(in_database(backlog=3, expires_in=7 * 86400)), "FailedJobs"),
    "no workers": (scraped(in_database(waiting=3, stalled=3)), "Stalled"),
    "poison": (scraped(in_database(poison=1)), "Poison"),
    "an uncertain record": (scraped(on_host(backlog=1, age=5, uncertain=1)), "Blocked"),
    "a hold": (scraped(on_host(held_by=["recover"])), "Held"),
    "damage": (scraped(on_host(damaged=1)), "NeedsAttention"),
    "an unread file": (scraped(on_host(unrecognised=1)), "NeedsAttention"),
    "a fault": (scraped(in_database(faults=["unlisted"])), "NeedsAttention"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_situation_fires_its_alert_and_no_other(case, tmp_path):
    given, alert = CASES[case]
    firing = [{"labels": f'{{alertname="OutageRecovery{alert}"}}', "value": 1}] if alert else []
    expression = 'count by (alertname) (ALERTS{alertstate="firing"})'
    checks = [
        {"expr": expression, "eval_time": "4m", "exp_samples": []},
        {"expr": expression, "eval_time": f"{MINUTES}m", "exp_samples": firing},
    ]
    tests = [{"interval": "1m", "input_series": list(given), "promql_expr_test": checks}]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}), encoding="utf-8")
    promtool("test", "rules", tmp_path / "test.yml")


def test_every_rule_is_valid_and_has_a_case():
    promtool("check", "rules", "--lint-fatal", RULES)
    (group,) = yaml.safe_load(RULES.read_text(encoding="utf-8"))["groups"]
    assert {rule["alert"] for rule in group["rules"]} == {
        f"OutageRecovery{one}" for dummy, one in CASES.values() if one
    }


def test_the_manual_has_every_metric():
    work = store("db", "database", account={"found": 1, "delivered": 1}, expires_in=9)
    work.now.queues["jobs"] = QueueState(1, 1, 1, 1)
    names = set(re.findall(r"# TYPE outage_recovery_(\w+)", metrics(shared=[row("db", work)])))
    assert names - set(re.findall(r"`(\w+)`", (ROOT / "docs/monitoring.md").read_text(encoding="utf-8"))) == set()
