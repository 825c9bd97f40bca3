"""The YAML of the manual and of the modules' examples, run against a staged outage.

Only their addresses are changed, to those of the test's own files and servers.
"""

import importlib
import json
import re

import pytest
import yaml

from tests.support.ansible import ROOT, run_module
from tests.support.hookd import Hookd
from tests.support.queues import Queue, job
from tests.support.stores import Recorder, copy_sample
from tests.support.waiting import wait_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {page.name: re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL) for page in PAGES}
MODULES = sorted(path.stem for path in (ROOT / "plugins/modules").glob("*.py"))


class Stage:
    def __init__(self, fleet, receiver, billing, hookd):
        self.fleet = fleet
        self.notes = Recorder(fleet.home)
        self._places = {
            "/home/app/.mempalace/pending": copy_sample("journal", fleet.home),
            "/var/lib/wake/state": fleet.home / "hosts/web1/ledger/state",
            "/var/lib/hookd": hookd.state,
            "/usr/local/bin/on-note": ", ".join(map(json.dumps, self.notes.receiver["argv"])),
            "postgresql://ops@db/app": billing.database.dsn,
            **dict.fromkeys(
                ["http://palace:8085", "https://hooks.example.com", "https://notes.example.com"], receiver.url
            ),
        }

    def localised(self, text):
        for place, own in self._places.items():
            text = text.replace(place, str(own))
        assert set(re.findall(r"://(?:\w+@)?([\w.]+)", text)) <= {"127.0.0.1"}, text
        return yaml.safe_load(text)

    def play(self, plays):
        (self.fleet.home / "play.yml").write_text(json.dumps(plays), encoding="utf-8")
        return self.fleet.run(self.fleet.home / "play.yml", "-e", "ansible_become=false", report="none")


@pytest.fixture
def stage(fleet, receiver, billing, wake):
    routes = {name: {"receiver": {"type": "http", "url": receiver.url}} for name in ("mine", "notify")}
    with Hookd(fleet.home, routes) as hookd:
        staged = Stage(fleet, receiver, billing, hookd)
        staged.hookd = hookd
        yield staged


def test_no_example_goes_untested():
    """The play in pipelines.md is run by test_pipelines.py. Its other block is Galaxy's requirements.yml."""
    counts = {name: len(blocks) for name, blocks in BLOCKS.items() if blocks}
    assert counts == {"README.md": 1, "runbook.md": 2, "hookd.md": 3, "pipelines.md": 2}


@pytest.mark.parametrize("page", ["README.md", "runbook.md"])
def test_an_inventory_with_the_runbooks_decisions(stage, fleet, receiver, billing, page):
    fleet.hosts = {"web2": stage.localised(BLOCKS[page][0])["all"]["vars"]}
    fleet.hosts["web2"]["ansible_become"] = False
    if page == "README.md":  # The runbook's has a canary, which needs a worker.
        billing.attempt(job("j1"))
    run = fleet.run("recover", "-e", json.dumps(stage.localised(BLOCKS["runbook.md"][1])))
    assert (len(receiver.requests), stage.notes.calls) == (7, [["c3", "e5|50%", "d4"]])
    assert run.report["totals"]["now"]["backlog"] == 0


def test_hookds_variables_and_configuration(stage, tmp_path, receiver):
    variables, configuration = (stage.localised(block) for block in BLOCKS["hookd.md"][:2])
    from_role = {key.removeprefix("hook_daemon_"): value for key, value in variables.items() if key != "recovery_hookd"}
    for number, given in enumerate([from_role, configuration], 1):
        home = tmp_path / f"example{number}"
        home.mkdir()
        with Hookd(home, **{key: value for key, value in given.items() if key not in ("listen", "state_dir")}) as hookd:
            assert hookd.post("/mine", {"dir": "/srv/a"}) == 202
            wait_for(lambda number=number: len(receiver.requests) == number)


def test_the_play_that_unblocks_a_route(stage, receiver):
    answers = iter([500, 200])
    receiver.reply = lambda request: (next(answers), {})
    stage.hookd.post("/notify", {"n": 1})
    wait_for(lambda: stage.hookd.gauge("route_blocked", "notify"))
    stage.play([{**play, "hosts": "all", "gather_facts": False} for play in stage.localised(BLOCKS["hookd.md"][2])])
    wait_for(lambda: receiver.bodies == [{"n": 1}] * 2)


@pytest.mark.oldest_ansible
def test_the_modules_examples(stage, fleet, billing, receiver):
    def examples(name):
        text = importlib.import_module(f"ansible_collections.outage.recovery.plugins.modules.{name}").EXAMPLES
        return stage.localised(text)

    Queue(billing.database, "slow_lane")
    Queue(billing.database, "mail").send(job("m1", "mail", "send_digest"))
    billing.attempt(job("j1"), status="Success")
    # `fleet` is only for the roles. The service is stopped for the ledger's examples, and its own starts it again.
    last = ["ledger_dispatch", "ledger_service"]
    tasks = [task for name in [*sorted(set(MODULES) - {"fleet", *last}), *last] for task in examples(name)]
    tasks.insert(0, examples("ledger_service")[0]["block"][0])
    # A backup that has been restored cannot also be discarded.
    tasks.remove(examples("pgmq_restore")[-1])
    variables = {"palace_api_key": "k3y"}
    defaults = {f"outage.recovery.hookd_{name}": {"state_dir": str(stage.hookd.state)} for name in ("info", "route")}
    stage.play(
        [{"hosts": "all", "gather_facts": False, "vars": variables, "module_defaults": defaults, "tasks": tasks}]
    )
    assert stage.notes.calls == [["--", "e5|50%", "d4", "0123", "g7"]]
    assert billing.database.value("SELECT count(*) FROM pgmq.q_mail") == 1
    assert run_module("journal_info", path=fleet.home / "journal")["pending"] == 0
