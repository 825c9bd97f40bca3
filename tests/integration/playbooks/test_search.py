"""Finding one customer's work on every kind of store, and acting on a search or a cause."""

import json

import pytest

from tests.support.ansible import run_module
from tests.support.fleet import palace
from tests.support.hookd import Hookd
from tests.support.rabbitmq import job, numbers, on
from tests.support.stores import append, doubtful, http, mine, names, owners_view, queued, snapshot, write_ledger
from tests.support.waiting import wait_for

WANTED = "Zoë [*]"


@on("4")
def test_a_search_says_where_each_match_waits_and_recovers_only_those(fleet, vhost, receiver):
    vhost.work_queue()
    vhost.dead_letters([job(1, customer=WANTED, card="PRIVATE"), job(2, customer="Zoë x")])
    journal = append(fleet.add("web1") / "pending", mine("a", customer=WANTED.upper()), mine("b"))
    ledger = write_ledger(fleet.home / "sent", {**doubtful("x"), **queued(f"note {WANTED}", "y")})
    with Hookd(fleet.home, {"shop": {"mode": "webhook", "receiver": http(receiver)}}) as hookd:
        wait_for((hookd.state / "shop/ledger.lock").exists)
        run_module("hookd_route", state_dir=hookd.state, state="held", owner="migration")
        for body in (json.dumps({"customer": WANTED}), "x" * 70_000 + WANTED, "another"):
            assert hookd.post("/shop", body.encode()) == 200
    fleet.add("web1", journals=[{"path": str(journal), "receiver": palace(receiver)}])
    fleet.add("web1", brokers=[{"url": vhost.url, "queues": ["work"]}])
    fleet.add("web2", ledgers=[{"path": str(ledger)}], hookd=str(hookd.state))

    survey = fleet.run("survey", search=WANTED)
    assert [(one["place"], one["why"]) for one in survey.report["matches"]] == [
        ("journal", "waiting in a journal"),
        ("work", "failed with: rejected"),
        ("queued", "waiting in a ledger, blocked by 'x'"),
        *[("journal", "waiting in a route, held by 'migration'")] * 2,
    ]
    assert (survey.report["totals"]["now"]["backlog"], survey.metrics) == (5, None)
    assert survey.html.count("<li>The id ") + survey.html.count("<li>A match ") == len(survey.report["matches"])
    assert "Matches:" in survey.output and "PRIVATE" not in survey.everything
    assert survey.stores[1]["now"]["blocked_stamps"] == {"x": "2026-12-24T02:00:00Z"}

    fleet.paste(survey.on("recover")[1], status=2)  # The ledger and the route send only in order.
    assert (names(receiver.bodies), names(owners_view(journal))) == (["a"], ["b"])
    assert (numbers(vhost.drain("work")), numbers(vhost.drain("work.XQ"))) == ([1], [2])


@pytest.mark.pastes("replay_cause", "waiting")
def test_a_cause_in_a_quarantine_is_sent_and_other_stores_are_not_touched(fleet, receiver, hookd):
    journal, other = (fleet.add_journal(host, palace(receiver, api_key="k3y"), entries=0) for host in ("web1", "web2"))
    append(journal, mine("a", token="k3y"), mine("b"))
    append(other, mine("c"))
    run_module("hookd_route", state_dir=hookd.state, state="held")
    assert hookd.post("/notify", mine("d")) == 202
    for path, name, reason in (
        (journal, "a", "not now"),
        (journal, "b", "never"),
        (hookd.state / "notify/journal", "d", "not now"),
    ):
        assert run_module("journal_quarantine", path=path, search=f"/srv/{name}", reason=reason)["moved"] == 1
    run_module("hookd_route", state_dir=hookd.state, state="running")
    before = snapshot(other)

    survey = fleet.run("survey", payloads=True)
    items = [(item["cause"], json.loads(item["payload"])) for store in survey.stores for item in store["items"]]
    assert items == [
        ("quarantined: not now", mine("a", token="********")),
        ("quarantined: never", mine("b")),
        ("quarantined: not now", mine("d")),
        ("waiting in a journal", mine("c")),
    ]

    done = fleet.paste(*survey.commands("not now"))
    assert (sorted(names(receiver.bodies)), snapshot(other)) == (["a", "d"], before)
    assert {name: count for name, count in done.report["totals"]["account"].items() if count} == {
        "found": 2,
        "delivered": 2,
    }

    fleet.paste(*survey.report["waiting"][0]["replays"][0]["commands"])
    assert sorted(names(receiver.bodies)) == ["a", "c", "d"]


def test_a_survey_honours_the_replays_options_and_the_gate_does_not(fleet, receiver):
    fleet.add_journal("web1", palace(receiver), entries=3)
    options = {"match": {"dir": "/srv/web1-1"}}
    assert fleet.run("survey", replay_options=options).report["totals"]["now"]["backlog"] == 1
    gate = fleet.run("gate", status=2, replay_options=options, search="nothing has this")
    assert (gate.report["totals"]["now"]["backlog"], gate.output.count("recovery_search does not narrow")) == (3, 1)
