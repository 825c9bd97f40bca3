"""The report says what broke, when, and whether it is over. Chromium shows it."""

import json
import shutil
import stat
import time
from collections import Counter
from datetime import datetime, timezone

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.labels import cause_id
from ansible_collections.outage.recovery.plugins.module_utils._survey.readers import read_entry
from ansible_collections.outage.recovery.plugins.plugin_utils._report.page import render_page
from tests.support.browser import chromium
from tests.support.crash import run_forked
from tests.support.fleet import palace
from tests.support.queues import Queue, job
from tests.support.reports import large_report
from tests.support.stores import append, doubtful, mine, names, owners_view, queued, write_ledger
from tests.support.waiting import wait_for

PHONE, DESKTOP = 360, 1280


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


def stamp(seconds):
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%SZ}"


def fail_at(queue, times, error=None, actor="charge", **kwargs):
    for number, seconds in enumerate(times):
        message = job(f"{error or actor}-{number}", queue.name, actor, **kwargs)
        msg_id = queue.attempt(message, headers=error and {"error": f"{error} order {number}"})
        queue.database.sql(
            f"UPDATE {queue.archive} SET archived_at = to_timestamp(%s) WHERE msg_id = %s", [seconds, msg_id]
        )


def by_minute(times):
    return sorted(map(list, Counter(seconds - seconds % 60 for seconds in times).items()))


def causes(run):
    return {cause["cause"]: cause for cause in run.report["causes"] + run.report["waiting"]}


def command(cause):
    ((line,),) = (replay["commands"] for replay in cause["replays"])
    return line


def assert_fits(browser, path):
    for width in (PHONE, DESKTOP):
        browser.open(path, width)
        assert (browser.requests, browser.complaints) == ([path.as_uri()], [])
        assert browser.value("document.documentElement.scrollHeight") < 5000
        browser.value("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert browser.value("document.documentElement.scrollWidth") <= width


def test_an_outage_from_the_first_look_to_its_end(fleet, billing, receiver, browser):
    start = int(time.time()) // 60 * 60 - 6000
    down, broken = range(start, start + 1800, 100), range(start + 600, start + 700, 40)
    fail_at(billing, down, "Timeout * for", card="PRIVATE")
    fail_at(billing, broken, "Timeout in lock for")  # As a pattern, the other cause would take it.
    journal = append(fleet.add("web1") / "pending", *({**mine("PRIVATE"), "ts": stamp(one)} for one in down))
    fleet.add("web1", journals=[{"path": str(journal), "receiver": palace(receiver)}])
    fleet.add("web1", databases=[{"dsn": billing.database.dsn, "queues": ["billing"]}])
    outage, bug = "failed with: Timeout * for order <n>", "failed with: Timeout in lock for order <n>"

    survey = fleet.run("survey")
    found = causes(survey)
    for label, times in ((outage, down), (bug, broken), ("waiting in a journal", down)):
        cause = found[label]
        assert (cause["count"], cause["first"], cause["last"]) == (len(times), stamp(times[0]), stamp(times[-1]))
        assert cause["timeline"]["counts"] == by_minute(times)
    assert (survey.report["outage"]["state"], "PRIVATE" in survey.everything) == ("quiet", False)
    assert "<script" not in survey.html  # Payloads would be packed in one.
    assert "Is it over? It has stopped, and work is left." in survey.output

    shutil.copy(fleet.reports / "survey.html", page := fleet.home / "page.html")
    assert_fits(browser, page)
    browser.open(page, PHONE)
    wide, narrow = browser.boxes(".cause:nth-of-type(1) rect"), browser.boxes(".cause:nth-of-type(3) rect")
    assert 0 < wide[0]["x"] < narrow[0]["x"] < wide[-1]["x"] < PHONE / 2  # The quiet time since is drawn too.
    assert "recovery_cause" not in browser.value("document.querySelector('.cause').innerText")
    browser.click(".cause summary")
    assert command(found[outage]) in browser.value("document.querySelector('.cause').innerText")

    part = fleet.paste(command(found["waiting in a journal"]))
    assert (part.report["only"], "Is it over? In this part, yes." in part.output) == ({"tags": "journals"}, True)
    assert "This run looked at a part only (tags: journals)." in part.html
    assert (owners_view(journal), billing.work()) == ([], [])
    fleet.paste(command(found[outage]))
    assert {name.rpartition("-")[0] for name in billing.work()} == {"Timeout * for"}

    done = fleet.run("recover", payloads=True, operator="oncall", reason="ticket 7")
    assert (causes(done)[bug]["left"], causes(done)[bug]["timeline"]["counts"]) == (0, by_minute(broken))
    assert any(bug in line and line.endswith("(0 left)") for line in done.output.splitlines())
    assert causes(done)[bug]["sample"]["error"] == "Timeout in lock for order 2"
    assert json.loads(causes(done)[bug]["sample"]["payload"])["actor_name"] == "charge"
    assert done.report["outage"]["state"] == "unconfirmed"
    assert "replay: 1 sent, 17 merged" in [one["what"] for one in done.report["decisions"]]
    first, *dummy, last = done.report["history"]
    assert (first["backlog"], last["before"], last["backlog"]) == (39, 3, 0)
    assert [run["unread"] for run in done.report["history"]] == [0, 1, 2, 0]
    assert [stat.S_IMODE((fleet.reports / f"recover.{form}").stat().st_mode) for form in ("json", "html")] == [
        0o600
    ] * 2
    assert_fits(browser, fleet.reports / "recover.html")
    browser.open(fleet.reports / "recover.html", PHONE)
    assert browser.boxes(".row td")[0]["width"] > PHONE / 2  # A store's name is not crushed by its numbers.
    table = browser.value("[...document.querySelector('.row table').rows].map(row => row.innerText.split('\\t'))")
    counts = {head.strip(): cell.strip() for head, cell in zip(*table)}
    assert (counts["delivered"], counts["unconfirmed"]) == ("0", "3")


def test_the_commands_for_an_actor_and_for_a_quarantine(fleet, billing, receiver):
    for actor in ("charge", "refund"):
        fail_at(billing, [time.time()], actor=actor)
    dead = Queue(billing.database, "billing_dlq")
    dead.send(job("dead", actor="charge"))
    journal = append(fleet.add("web1") / "pending", mine("a"), mine("b"))
    for name in "ab":
        run_forked(
            "journal_quarantine",
            path=journal,
            match={"dir": f"/srv/{name}"},
            reason=f"{name} is SECRET-key" if name == "b" else "not now",
        )
    fleet.add("web1", journals=[{"path": str(journal), "receiver": palace(receiver, api_key="SECRET-key")}])
    entry = {"dsn": billing.database.dsn, "queues": ["billing"], "dead_letters": {"billing_dlq": "billing"}}
    fleet.add("web1", databases=[entry])

    survey = fleet.run("survey", payloads=True)
    found = causes(survey)
    assert (survey.report["outage"]["state"], "SECRET" in survey.everything) == ("recent", False)
    assert json.loads(found["quarantined: not now"]["sample"]["payload"]) == mine("a")
    fleet.paste(command(found["quarantined: not now"]))
    fleet.paste(command(found["job charge: Failure"]))
    assert (names(receiver.bodies), billing.work(), len(dead.column("msg_id"))) == (["a"], ["charge-0"], 1)
    fleet.paste(command(found["failed, with no error recorded"]))
    assert billing.work() == ["dead"]


def test_a_long_outage_gets_longer_steps_and_keeps_every_job(billing):
    billing.fail_many(2000)
    billing.database.sql(f"UPDATE {billing.archive} SET archived_at = to_timestamp(1700000000 + msg_id * 60)", [])
    entry = {"dsn": billing.database.dsn, "queues": ["billing"], "status": ["Failure"]}
    (reading,) = read_entry("database", entry)
    timeline = reading.details["job charge: Failure"].timeline
    steps = Counter((1700000000 + number * 60) // 900 * 900 for number in range(1, 2001))
    assert (timeline["step"], dict(timeline["counts"])) == (900, steps)


def test_a_cause_never_widens_the_entrys_own_filter(billing):
    for error in ("HTTP 503", "HTTP 400", "Down 503"):
        billing.attempt(job(error), headers={"error": error})
    entry = {"dsn": billing.database.dsn, "queues": ["billing"], "status": ["Failure"], "error_match": "*503"}
    (reading,) = read_entry("database", entry)
    assert reading.causes["failed with: HTTP <n>"] == 1
    selects = {"cause_ids": [cause_id("failed with: HTTP <n>")]}
    assert run_forked("pgmq_replay", **entry, **selects)["replayed"] == 1 and billing.queued() == ["HTTP 503"]


def test_the_times_of_a_ledger_and_of_a_route(fleet, hookd):
    path = write_ledger(fleet.home / "ledger", {**doubtful("x"), **queued("y", "z")})
    run_forked("hookd_route", state_dir=hookd.state, state="held")
    before = stamp(time.time())
    assert hookd.post("/notify", {"n": 1}) == 202
    wait_for(lambda: read_entry("route", {"path": str(hookd.state)})[0].backlog)
    (ledger,), (route,) = (
        read_entry(kind, {"path": str(where), "show_payloads": True})
        for kind, where in (("ledger", path), ("route", hookd.state))
    )
    assert [sum(dict(one.queued.timeline["counts"]).values()) for one in (ledger, route)] == [3, 1]
    assert [detail.timeline["first"] for detail in ledger.details.values()] == [ledger.doubts[0].stamp]
    assert (route.queued.timeline["first"] >= before, json.loads(route.queued.sample.payload)) == (True, {"n": 1})


def test_a_thousand_hosts_in_light_and_dark(tmp_path, browser):
    page = tmp_path / "page.html"
    page.write_text(render_page(large_report(1000)), encoding="utf-8")
    assert page.stat().st_size < 2_000_000
    assert_fits(browser, page)
    assert browser.value("document.querySelectorAll('.row').length") == 1000
    for scheme in ("light", "dark"):
        browser.open(page, PHONE, scheme)
        ink, paper = (
            browser.value(f"getComputedStyle(document.body).{name}.match(/\\d+/g).reduce((a, b) => +a + +b) / 3")
            for name in ("color", "backgroundColor")
        )
        assert (paper - ink if scheme == "light" else ink - paper) > 180
