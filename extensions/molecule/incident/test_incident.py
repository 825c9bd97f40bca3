"""One incident from start to end, in the order of docs/runbook.md. Only the receivers are believed."""

import json
import os
import re
import signal
import time
from collections import Counter

from tests.hosts.host import Host
from tests.support.stores import line, mine
from tests.support.waiting import wait_for

NOTES = [f"note-{number}" for number in range(6)]
FATES = {"succeeds": 2, "succeeds-on-retry": 2, "fails": 4, "escalates-and-fails": 2}
ENTRIES = 5


def stage_outage(hosts, palace, inbox, app):
    web1, web2, web3 = hosts
    app.send(FATES)

    inbox.stall(lambda body: body.get("dir", "").startswith("/srv/web1/"))
    inbox.await_stall()
    web1.run("systemctl kill --signal=KILL hookd")
    inbox.go_on.set()

    inbox.stall(lambda body: body.get("id") == "note-1")
    rows = "".join(f"serve:{note}|queued%7C2020-01-01T00:00:00Z\n" for note in NOTES)
    web2.run("cd /var/lib; mkdir wake; cat > wake/state; chown -R deploy: wake; systemctl start wake", stdin=rows)
    inbox.await_stall()
    web2.run("systemctl kill --signal=KILL wake")
    inbox.go_on.set()

    palace.stop()
    inbox.stop()
    for host in hosts:
        entries = b"".join(line(mine(f"{host.name}/entry-{number}", number)) for number in range(ENTRIES))
        script = "cd /home/deploy; mkdir pending; cat > pending/2026-12-24.jsonl; chown -R deploy: pending"
        host.run(script, stdin=entries.decode())
    wait_for(lambda: "uncertain" in web1.run("cat /var/lib/hookd/notify/ledger"))
    wait_for(lambda: "uncertain" in web2.run("cat /var/lib/wake/state"))
    app.settle()
    app.take_executions()
    web3.disconnect()


def stamp(row, store, name):
    ledger = Host(row["name"]).run(f"cat {store['path']}")
    return re.search(rf"^serve:{re.escape(name)}\|\w+%7C([^%]+)", ledger, re.MULTILINE)[1]


def decide(report, inbox):
    """Look up each uncertain id in the receiver's log, as the runbook says."""
    seen = {request.body.get("id") or request.headers["Idempotency-Key"] for request in inbox.requests}
    return [
        {"host": row["name"], "path": store["path"], "ids": [name], "expected_stamp": stamp(row, store, name)}
        | {"resolution": "delivered" if name in seen else "requeue"}
        for row in report["hosts"]
        for store in row["stores"]
        for name in (store["now"] or {}).get("blocked_by", {})
    ]


def read_until(process, pattern):
    lines = []
    for text in process.stdout:
        lines.append(text)
        if re.search(pattern, text):
            return
    raise AssertionError(f"{pattern!r} never came:\n{''.join(lines)}")


def holds(host):
    return host.run("ls /var/lib/hookd/*/held-by.* 2> /dev/null", check=False).split()


def test_incident(palace, inbox, traffic, app, on_call):
    hosts = web1, web2, web3 = [Host(f"web{number}") for number in (1, 2, 3)]
    wait_for(lambda: len(inbox.requests) > 6)
    stage_outage(hosts, palace, inbox, app)

    survey = on_call.run("survey", status=2)
    assert (survey.changed, survey.statuses) == (0, {"web1": "ok", "web2": "ok", "web3": "unknown"})
    assert [row["now"]["backlog"] for row in survey.report["databases"]] == [6]
    app.end_outage()
    incident = {"run_id": "incident-1", "reason": "looked up in the receiver's log", "rate": 50}
    incident["resolve"] = decide(survey.report, inbox)
    assert {"web1", "web2"} == {entry["host"] for entry in incident["resolve"]}

    # The receivers come back while recover waits for them. It is interrupted with web2's service stopped.
    inbox.stall(lambda body: body.get("id") == "note-3")
    with on_call.start(on_call.command("recover", **incident)) as process:
        read_until(process, "more for a receiver")
        assert len(holds(web1)) == 2
        inbox.start()
        palace.start()
        inbox.await_stall()
        read_until(process, r"^web2: ledger /var/lib/wake/state: \d done, \d left, [\d.]+/s$")
        time.sleep(1)  # Ansible hangs if Ctrl-C ends a worker in the instant in which it hands over a line.
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()
    inbox.go_on.set()
    assert (len(holds(web1)), len(holds(web2))) == (0, 2)
    assert web2.run("systemctl is-active wake", check=False) == "inactive\n"
    web2.run("flock /var/lib/wake/state.lock true")

    # The next run picks that up, and loses its connection to web3 in the middle of a replay.
    web3.connect()
    gate = on_call.run("gate", status=2)
    assert "held by 'recover'" in gate.output
    incident["resolve"] += decide(gate.report, inbox)
    palace.stall(lambda body: body["dir"] == "/srv/web3/entry-2")
    with on_call.start(on_call.command("recover", **incident)) as process:
        palace.await_stall()
        web3.disconnect()
        output = process.communicate()[0]
    palace.go_on.set()
    report = json.loads((on_call.reports / "recover.json").read_text(encoding="utf-8"))
    assert [row["status"] for row in report["hosts"]] == ["ok", "ok", "unknown"], output
    assert (process.returncode, len(holds(web2)), len(holds(web3))) == (2, 0, 2)
    assert web2.run("systemctl is-active wake") == "active\n"

    web3.connect()
    finish = on_call.run("recover", **incident)
    # Whether any work was left depends on how far web3's replay got by itself.
    assert (finish.statuses["web3"], holds(web3)) == ("ok", [])
    assert {decision["where"] for decision in finish.report["decisions"]} >= {"web1", "web2"}
    traffic.stop()
    on_call.run("gate", gate_wait=60)
    assert on_call.run("recover", **incident).changed == 0

    mined = Counter(body["dir"] for body in palace.bodies)
    entries = {f"/srv/{host.name}/entry-{number}" for host in hosts for number in range(ENTRIES)}
    assert set(mined) >= traffic.accepted["/mine"] | entries
    once = Counter(body.get("id") or body["dir"] for body in inbox.bodies)
    assert set(once) >= traffic.accepted["/notify"] | set(NOTES)
    assert set(once.values()) == {1}
    app.settle()
    failed = [f"{fate}-{number + 1}" for fate in ("fails", "escalates-and-fails") for number in range(FATES[fate])]
    assert app.take_executions() == dict.fromkeys(failed, 1)
    assert [host.run("find /home/deploy/pending /var/lib/wake -user root", check=False) for host in hosts] == [""] * 3
    assert "palace-key-77d0" not in survey.everything + finish.everything + output
    print(f"{len(mined)} mined, {len(once)} delivered exactly once, {len(failed)} failed jobs run once")
