"""Rules of the playbooks that are hard to stage through Ansible."""

import fcntl
import json
from types import SimpleNamespace

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._journal.info import describe_journal
from ansible_collections.outage.recovery.plugins.module_utils._survey.file_readings import RouteReading
from ansible_collections.outage.recovery.plugins.module_utils._survey.readers import read_entry
from ansible_collections.outage.recovery.plugins.module_utils._survey.reading import Reading
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.advice import varied
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.recover import Recover
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.summary import summarise
from ansible_collections.outage.recovery.plugins.plugin_utils._progress import showing_progress
from ansible_collections.outage.recovery.plugins.plugin_utils._run.commands import Advice
from ansible_collections.outage.recovery.plugins.plugin_utils._run.state import HostState, OrderedStore
from ansible_collections.outage.recovery.plugins.plugin_utils._run.step import Step

START = "2026-12-24T03:00:10Z"


@pytest.fixture
def recover():
    """On a host that sets no variable."""
    task = SimpleNamespace(check_mode=False, variables={"inventory_hostname": "web1"}, variable=lambda name: None)
    step = Step(task, "recover")
    step.run = SimpleNamespace(hosts=lambda names: [HostState("web1")])
    return Recover(step)


@pytest.mark.parametrize("keyword", ["no_log", "is_async", "check_mode", None])
def test_progress_is_off_where_it_would_show_or_change_something(keyword):
    task = SimpleNamespace(**{name: name == keyword for name in ("no_log", "is_async", "check_mode")})
    with showing_progress(task, "label", {"path": "/srv"}) as args:
        assert ("progress_file" in args) == (keyword is None)


@pytest.mark.parametrize(("oldest", "stuck"), [("2026-12-24T03:00:09Z", False), ("2026-12-24T03:00:05Z", True)])
def test_a_hook_on_its_way_is_no_reason_for_a_hold(recover, oldest, stuck):
    store = OrderedStore("route", "mine", 0, RouteReading(time=START, backlog=1, oldest=oldest, served=True))
    recover.kinds["route"].plan([store])
    assert (store.has_work, store.is_stuck) == (True, stuck)


@pytest.mark.parametrize(
    ("after", "remaining"),
    [
        ({"oldest": "2026-12-24T03:00:11Z", "served": True}, 0),
        ({"oldest": START, "served": True}, 2),
        ({"oldest": "2026-12-24T03:00:11Z", "served": False}, 2),
        ({"oldest": "2026-12-24T03:00:11Z", "served": True, "held_by": ["migration"]}, 2),
    ],
)
def test_only_hooks_that_came_later_and_are_flowing_are_excused(recover, after, remaining):
    store = OrderedStore(
        "route", "mine", 0, RouteReading(time=START, backlog=5), after=RouteReading(backlog=2, **after)
    )
    report = summarise(recover, [HostState("web1", stores=[store])]).as_json()
    account = report["totals"]["account"]
    assert (account["delivered"], account["remaining"], report["ok"]) == (5 - remaining, remaining, not remaining)


@pytest.mark.parametrize(
    ("left", "caught_up"),
    [
        ({"n249": "dispatching"}, False),
        ({"n249": "queued"}, False),
        ({"n000": "dispatching"}, False),
        ({f"n{n:03}": "dispatching" for n in range(1, 250)}, False),
        ({"later": "dispatching"}, True),
        ({}, True),
    ],
    ids=["the last in flight", "the last requeued", "still in flight", "a large batch", "a later id", "none"],
)
def test_a_new_stamp_does_not_make_an_earlier_id_a_later_arrival(tmp_path, left, caught_up):
    def read(records):
        path.write_text("".join(f"serve:{name}|{value}\n" for name, value in records.items()))
        return read_entry("ledger", {"path": str(path)})[0]

    path = tmp_path / "state"
    waiting = {f"n{n:03}": "queued%7C2020-01-01T03:00:00Z" for n in range(1, 250)}
    attempted = {name: f"{state}%7C2999-01-01T03:00:00Z%7Cattempt=1" for name, state in left.items()}
    arrivals = {f"z{n:03}": "queued%7C2999-01-01T03:00:01Z" for n in range(250)}
    with (tmp_path / "state.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = read({"n000": "dispatching%7C2020-01-01T03:00:00Z%7Cattempt=1", **waiting})
        assert read({**attempted, **arrivals}).caught_up(before) == caught_up


@pytest.mark.parametrize("ahead", [0, 1, 2])
@pytest.mark.parametrize("repeats", [True, False])
def test_an_entry_that_is_ahead_of_the_clock_is_no_later_arrival(tmp_path, ahead, repeats):
    entries = [
        {"dir": "/srv" if repeats else f"/srv/{n}", "ts": f"{2999 if n == ahead else 2020}-01-01T03:00:00Z"}
        for n in range(3)
    ]
    (tmp_path / "2020-01-01.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    info = describe_journal(str(tmp_path))
    assert (info["oldest"], info["newest"]) == ("2020-01-01T03:00:00Z", "2999-01-01T03:00:00Z")

    before = Reading(time=START, backlog=3, oldest=info["oldest"], newest=info["newest"])
    assert not Reading(backlog=1, oldest="2999-01-01T03:00:00Z", served=True).caught_up(before)
    assert Reading(backlog=1, oldest="2999-01-01T03:00:01Z", served=True).caught_up(before)


def test_one_topic_on_many_hosts_leaves_room_for_the_others():
    advice = [Advice("one_cause", "", [], last=True), *(Advice("resolve", f"web{n}", []) for n in range(4))]
    found = [one.why or one.topic for one in varied([*advice, Advice("quarantine", "", [])])]
    assert found == ["web0", "web1", "quarantine", "one_cause", "web2", "web3"]


def test_a_fleet_of_which_nothing_is_known_has_no_totals(recover):
    totals = summarise(recover, [HostState("web1", unknown="lost")]).as_json()["totals"]
    assert totals == {"before": None, "after": None, "now": None, "account": None, "follow_up": None, "unknown": 1}
