"""What a release has stored must open in every later one. Never change these samples: add new ones beside them."""

import json

from tests.support.ansible import run_module
from tests.support.hookd import Hookd
from tests.support.stores import copy_sample, http, names
from tests.support.waiting import wait_for


def test_a_killed_replay_of_format_1(tmp_path, receiver):
    journal = copy_sample("format-1/journal", tmp_path)
    info = run_module("journal_info", path=journal)
    assert (info["pending"], info["stranded"], info["quarantined"]) == (2, 2, 2)
    assert run_module("journal_quarantine", path=journal, state="absent")["moved"] == 1
    run_module("journal_replay", path=journal, receiver=http(receiver))
    assert names(receiver.bodies) == ["rejected", "waiting", "failed"]


def test_a_held_and_blocked_route_of_format_1(tmp_path, receiver):
    state = copy_sample("format-1/hookd", tmp_path)
    route = run_module("hookd_info", state_dir=state)["routes"]["once"]
    assert (route["pending"], route["held_by"], route["blocked"]) == (1, ["migration"], True)
    pruned = json.loads((state / "once/ledger.audit.jsonl").read_bytes())["id"]
    ids = [pruned, *route["blocked_by"]]
    assert run_module("ledger_resolve", path=route["ledger"], ids=ids, resolution="requeue", reason="x")["changed"]
    run_module("hookd_route", state_dir=state, state="running", owner="migration")
    with Hookd(tmp_path, {"once": {"receiver": http(receiver)}}, state_dir=str(state)):
        (request,) = wait_for(lambda: receiver.requests)
    assert (request.body, request.headers["Idempotency-Key"]) == ({"n": 2}, "two")
