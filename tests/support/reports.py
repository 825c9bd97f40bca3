"""Reports of fleets that are too large to run."""

from ansible_collections.outage.recovery.plugins.module_utils._common.timeline import Tally
from ansible_collections.outage.recovery.plugins.module_utils._common.times import parse_stamp
from ansible_collections.outage.recovery.plugins.plugin_utils._report import model
from ansible_collections.outage.recovery.plugins.plugin_utils._report.outage import judge_outage
from ansible_collections.outage.recovery.plugins.plugin_utils._report.sums import add_up

NOW = "2027-01-05T12:00:00Z"
PATH = "/srv/app/pending"


def cause(text, where, seconds_ago):
    tally = Tally()
    for seconds in seconds_ago:
        tally.add(parse_stamp(NOW).timestamp() - seconds)
    timeline, count = tally.timeline(), len(seconds_ago)
    return model.Cause(text, count, where, count, timeline["first"], timeline["last"], timeline)


def large_report(hosts, backlog=5, started=NOW):
    rows = []
    for number in range(hosts):
        state, name = model.StoreState(backlog=backlog, age=7200), f"worker-{number}.eu-west-1.compute.example.internal"
        store = model.StoreReport(
            "journal", PATH, PATH, None, state, None, state, None, None, [], [], [], None, {}, None
        )
        rows.append(model.Row(**vars(add_up([store])), name=name, hosts=[name], stores=[store]))
    names = [row.name for row in rows]
    causes = [cause(f"quarantined: {n}{'x' * 200}", names, range(3600, 7200, 30 + n)) for n in range(min(hosts, 30))]
    causes[0].replays = [model.CauseReplay(names, [f"ansible {','.join(names)} -m outage.recovery.journal_quarantine"])]
    report = model.Report(
        playbook="survey",
        check_mode=False,
        outcomes=[],
        kinds=[model.KindLabel("journal", "JOURNALS", None)],
        totals=model.Totals(**vars(add_up([row.stores[0] for row in rows]))),
        hosts=rows,
        shared={},
        causes=causes,
        decisions=[model.DecisionReport(name, PATH, NOW, "ops", "why", "replay: 1 sent", [], 1) for name in names * 10],
        ok=True,
        verdict="complete",
        started=started,
        finished=started,
    )
    report.outage = judge_outage(report)
    return report
