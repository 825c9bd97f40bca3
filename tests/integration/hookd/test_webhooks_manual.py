"""The examples of docs/webhooks.md, as they are printed."""

import json
import re

import yaml

from tests.support.ansible import ROOT, run_playbook
from tests.support.senders import github
from tests.support.waiting import wait_for


def test_the_route_and_the_play_that_puts_events_back(start, receiver, tmp_path):
    page = (ROOT / "docs/webhooks.md").read_text(encoding="utf-8")
    for printed, local in [("http://ci:8080", receiver.url), ("/var/lib/hookd", f"{tmp_path}/state")]:
        page = page.replace(printed, local)
    variables, (play,) = map(yaml.safe_load, re.findall(r"```yaml\n(.*?)```", page, re.DOTALL))
    routes = variables["hook_daemon_routes"]
    receiver.reply = (404, {})
    hookd = start(routes)
    for event in ("ping", "push"):
        assert hookd.post("/github", b"{}", github(routes["github"]["verify"]["secret"], b"{}", event=event)) == 200
    wait_for(lambda: hookd.gauge("quarantined_entries", "github") == 2)

    receiver.reply = (200, {})
    (tmp_path / "play.yml").write_text(
        json.dumps([{**play, "hosts": "localhost", "become": False, "gather_facts": False}])
    )
    done = run_playbook(tmp_path / "play.yml")
    assert done.returncode == 0, done.stdout
    wait_for(lambda: [request.headers["X-GitHub-Event"] for request in receiver.requests] == ["ping", "push", "push"])
