"""Reports made from their records, for what would take a fleet and hours to stage."""

from ansible_collections.outage.recovery.plugins.module_utils._common.timeline import Tally
from ansible_collections.outage.recovery.plugins.module_utils._common.times import parse_stamp
from ansible_collections.outage.recovery.plugins.plugin_utils._report.model import (
    Cause,
    CauseReplay,
    DecisionReport,
    KindLabel,
    Report,
    Row,
    StoreReport,
    StoreState,
    Totals,
)
from ansible_collections.outage.recovery.plugins.plugin_utils._report.outage import judge_outage
from ansible_collections.outage.recovery.plugins.plugin_utils._report.sums import add_up

NOW = "2027-01-05T12:00:00Z"
PATH = "/srv/app/pending"
KINDS = [KindLabel("journal", "JOURNALS", None), KindLabel("database", "FAILED JOBS", "databases")]


def store(name="/srv/pending", kind="journal", unknown=None, account=None, **counts):
    state = None if unknown else StoreState(**counts)
    return StoreReport(
        **dict.fromkeys(("path", "after", "follow_up", "rate", "undo_run_id")),
        kind=kind,
        name=name,
        unknown=unknown,
        before=state,
        now=state,
        account=account,
        problems=[f"unknown: {unknown}"] if unknown else [],
        remarks=[],
        actions=[],
        causes={},
    )


def row(name, *stores, unknown=None):
    status = "unknown" if unknown or any(one.unknown for one in stores) else "ok"
    return Row(**vars(add_up(stores)), name=name, hosts=[name], status=status, unknown=unknown, stores=list(stores))


def report(*hosts, shared=(), **more):
    rows = [*hosts, *shared]
    totals = Totals(**vars(add_up([one for each in rows for one in each.stores])))
    given = {"playbook": "survey", "check_mode": False, "outcomes": [], "kinds": KINDS, "causes": [], "decisions": []}
    given.update(ok=all(each.status == "ok" for each in rows), verdict="complete", operator="ops")
    given.update(started="1970-01-01T00:00:00Z", finished="1970-01-01T00:00:05Z")
    return Report(**{**given, **more}, totals=totals, hosts=list(hosts), shared={"databases": list(shared)})


def cause(text, where, seconds_ago):
    tally = Tally()
    for seconds in seconds_ago:
        tally.add(parse_stamp(NOW).timestamp() - seconds)
    timeline, count = tally.timeline(), len(seconds_ago)
    return Cause(text, count, where, count, timeline["first"], timeline["last"], timeline)


def large_report(hosts, backlog=5, started=NOW):
    rows = []
    for number in range(hosts):
        name = f"worker-{number}.eu-west-1.compute.example.internal"
        rows.append(row(name, store(PATH, backlog=backlog, age=7200)))
    names = [one.name for one in rows]
    causes = [cause(f"quarantined: {n}{'x' * 200}", names, range(3600, 7200, 30 + n)) for n in range(min(hosts, 30))]
    causes[0].replays = [CauseReplay(names, [f"ansible {','.join(names)} -m outage.recovery.journal_quarantine"])]
    large = Report(
        playbook="survey",
        check_mode=False,
        outcomes=[],
        kinds=[KindLabel("journal", "JOURNALS", None)],
        totals=Totals(**vars(add_up([one.stores[0] for one in rows]))),
        hosts=rows,
        shared={},
        causes=causes,
        decisions=[DecisionReport(name, PATH, NOW, "ops", "why", "replay: 1 sent", [], 1) for name in names * 10],
        ok=True,
        verdict="complete",
        started=started,
        finished=started,
    )
    large.outage = judge_outage(large)
    return large
