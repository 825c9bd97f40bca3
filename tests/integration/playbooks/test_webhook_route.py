"""An incident on a webhook route, worked with nothing but the commands that the playbooks print."""

import json

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._survey.readers import read_entry
from tests.support.hookd import Hookd
from tests.support.senders import github
from tests.support.stores import http
from tests.support.waiting import wait_for

BODIES = {"rejected": b"\xff" * 70_000, "refused": b"gone=1", "doubtful": b"[1]", "good": b"{}"}


def advice(run):
    return {one["topic"]: one["commands"] for one in run.report["next"]}


@pytest.mark.pastes("set_aside")
def test_each_kind_of_bad_event_is_shown_and_settled(fleet, receiver):
    statuses = {"rejected": 422, "refused": 404, "doubtful": 500, "good": 200}
    taken = []

    def answer(request):
        event = request.headers["X-GitHub-Event"]
        taken.extend([(event, request.raw)] * (statuses[event] == 200))
        return statuses[event], {}

    receiver.reply = answer
    verify = {"scheme": "github", "secret": "SECRET"}
    route = {"mode": "webhook", "verify": verify, "receiver": http(receiver), "backoff_max": 0.05}
    with Hookd(fleet.home, {"github": route}) as hookd:
        fleet.add("web1", hookd=str(hookd.state))
        for event, body in BODIES.items():
            headers = {**github("SECRET", body, event=event), "Authorization": "Bearer SECRET"}
            assert hookd.post("/github?key=SECRET", body, headers) == 200
        wait_for(lambda: hookd.gauge("route_blocked", "github"))
        hookd.stop()  # So that the gate does not meet one of its retries.
        gate = fleet.run("gate", status=2)
        assert "HTTP 404, and is still being tried" in gate.everything and "SECRET" not in gate.everything
        assert {"refused", "set_aside", "dismiss", "quarantine"} <= set(advice(gate))
        assert "resolve" not in advice(gate)
        assert "web1" in fleet.paste(f"{advice(gate)['start_hookd'][0]} --list-hosts").output

        hookd.start()
        fleet.paste(*advice(gate)["set_aside"])
        wait_for(lambda: "blocked by the uncertain request" in hookd.log.read_text())
        survey = fleet.run("survey")
        now = survey.stores[0]["before"]
        assert (now["backlog"], now["uncertain"], now["quarantined"], taken) == (2, 1, 2, [])
        assert "refused" not in advice(survey)

        statuses.update(dict.fromkeys(statuses, 200))
        dummy, send_again = advice(survey)["resolve"]
        fleet.paste(send_again)
        fleet.paste(*advice(survey)["quarantine"])
        wait_for(lambda: hookd.gauge("backlog_bytes", "github") == 0)
        assert sorted(taken) == sorted(BODIES.items())
        fleet.run("gate")


def test_a_stalled_route_closes_the_gate_whatever_backlog_is_allowed(fleet, receiver):
    receiver.stop()
    with Hookd(fleet.home, {"ci": {"mode": "webhook", "receiver": http(receiver), "stalled_after": "0.1s"}}) as hookd:
        fleet.add("web1", hookd=str(hookd.state))
        hookd.post("/ci", b"")
        wait_for(lambda: hookd.gauge("route_stalled", "ci"))
        gate = fleet.run("gate", status=2, gate_max_pending=10)
    assert "1 stalled" in gate.problems["web1"] and gate.commands("Mend the receiver of the route ci") == []


def test_a_webhooks_sample_has_its_body_and_no_credentials(tmp_path, receiver):
    receiver.stop()
    with Hookd(tmp_path, {"ci": {"mode": "webhook", "receiver": http(receiver)}}) as hookd:
        assert hookd.post("/ci?key=SECRET", b"build=7", {"Authorization": "SECRET"}) == 200
    (route,) = read_entry("route", {"path": str(hookd.state), "show_payloads": True})
    assert json.loads(route.queued.sample.payload)["body"] == "build=7"
    assert "SECRET" not in route.queued.sample.payload
