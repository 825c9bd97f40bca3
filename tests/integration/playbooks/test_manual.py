"""The YAML of the manual and of the modules' examples, run against a staged outage.

Only their addresses are changed, to those of the test's own files and servers.
"""

import importlib
import json
import re
import shlex

import pytest
import yaml

from tests.contract.rig import Job
from tests.support.ansible import ROOT, run_module
from tests.support.hookd import Hookd
from tests.support.job_tables import FAILED, App
from tests.support.queues import Queue, job
from tests.support.rabbitmq import job as broker_job
from tests.support.rabbitmq import on
from tests.support.rabbitmq_node import PASSWORD
from tests.support.redis_jobs import SidekiqJobs
from tests.support.stores import Recorder, append, copy_sample
from tests.support.waiting import wait_for

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCKS = {page.name: re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL) for page in PAGES}
MODULES = sorted(path.stem for path in (ROOT / "plugins/modules").glob("*.py"))


class Stage:
    def __init__(self, fleet, receiver, billing, hookd):
        self.fleet = fleet
        self.notes = Recorder(fleet.home)
        self.jobs, self.dead_letters = Queue(billing.database, "jobs"), Queue(billing.database, "jobs_dlq")
        self._places = {
            "/var/tmp/fixed.jsonl": fleet.home / "dead.jsonl",  # The export, as it is.
            "/var/tmp/fixed.json": fleet.home / "dead.jsonl",
            "/var/tmp": fleet.home,
            "/var/spool/orders": append(fleet.home / "orders", {"order": 2}),
            "http://orders:8080": receiver.url,
            "/home/app/.mempalace/pending": copy_sample("journal", fleet.home),
            "/var/lib/wake/state": fleet.home / "hosts/web1/ledger/state",
            "/var/lib/hookd": hookd.state,
            "/usr/local/bin/on-note": ", ".join(map(json.dumps, self.notes.receiver["argv"])),
            **{f"postgresql://{where}/app": billing.database.dsn for where in ("ops@db", "app@db", "ops@staging")},
            **dict.fromkeys(
                ["http://palace:8085", "https://hooks.example.com", "https://notes.example.com"], receiver.url
            ),
        }

    def add_broker(self, vhost):
        vhost.work_queue("orders", dead="orders.dlq")
        vhost.dead_letters([b"an order"], "orders", "orders.dlq")
        self._places.update(dict.fromkeys(["http://mq:15672", "http://mq.staging:15672"], vhost.node.management_url))
        self._places.update({"amqp://ops@mq/": vhost.url, "mq.staging": "127.0.0.1"})

    def add_job_servers(self, redis_url, dsn):
        self._places.update(dict.fromkeys(["redis://cache/0", "rediss://ops@cache/0"], redis_url))
        self._places.update({"rediss://ops@cache:6379/0": redis_url, "or redis://, or unix://": ""})
        self._places.update({f"postgresql://ops@db/{name}": dsn for name in ("app", "shop")})

    def use_inventory(self, page):
        self.fleet.hosts = {"web2": {**self.localised(BLOCKS[page][0])["all"]["vars"], "ansible_become": False}}

    def examples(self, name):
        module = importlib.import_module(f"ansible_collections.outage.recovery.plugins.modules.{name}")
        return self.localised(module.EXAMPLES)

    def run_tasks(self, tasks):
        self.fleet.hosts = self.fleet.hosts or {"web1": {}}
        self.play([{"hosts": "all", "gather_facts": False, "tasks": tasks}])

    def localised(self, text):
        text = re.sub("|".join(map(re.escape, self._places)), lambda found: str(self._places[found[0]]), text)
        assert set(re.findall(r"://(?:[^@/\s]+@)?([\w.]+)", text)) <= {"127.0.0.1"}, text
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
    """Run elsewhere: pipelines.md by test_pipelines.py, webhooks.md by test_webhooks_manual.py, and ledger.md and
    receivers.md by test_guide.py."""
    counts = {name.removesuffix(".md"): len(blocks) for name, blocks in BLOCKS.items() if blocks}
    here = {"inventory": 1, "runbook": 1, "queues": 1, "rabbitmq": 1, "redis": 1, "job-tables": 1, "pgmq": 1}
    here.update({"pgmq-editing": 2, "journal": 1, "hookd": 3, "mempalace": 2})
    assert counts == {**here, "pipelines": 2, "webhooks": 2, "ledger": 2, "receivers": 1}


def test_the_filters_of_the_page_on_queues(stage, fleet):
    stage.dead_letters.send({"order": 1}, {"error": "TimeoutError: no answer"})
    stage.dead_letters.send({"order": 2}, {"error": "KeyError"})
    stage.run_tasks(stage.localised(BLOCKS["queues.md"][0]))
    assert stage.jobs.column("message") == [{"order": 1, "timeout": 60}]

    page = (ROOT / "docs/queues.md").read_text(encoding="utf-8")
    options = shlex.split(re.search(r"recover (--tags .*)", page)[1])
    fleet.hosts = {
        "web1": {"recovery_databases": [{"dsn": stage.jobs.database.dsn, "dead_letters": {"jobs_dlq": "jobs"}}]}
    }
    fleet.run("recover", *options)
    assert (stage.jobs.depth(), stage.dead_letters.depth()) == (2, 0)


@on("4")
def test_the_inventory_and_the_runbooks_decisions(stage, fleet, receiver, vhost):
    stage.add_broker(vhost)
    stage.use_inventory("inventory.md")
    fleet.hosts["web2"]["recovery_journals"] += stage.localised(BLOCKS["mempalace.md"][0])["recovery_journals"]
    stage.dead_letters.send({"order": 1})
    fleet.run("recover", "-e", json.dumps(stage.localised(BLOCKS["runbook.md"][0])))
    assert (receiver.requests, stage.jobs.depth(), vhost.depth("orders")) == ([], 0, 0)
    run = fleet.run("recover")
    assert (len(receiver.requests), stage.notes.calls) == (8, [["c3", "e5|50%", "d4"]])
    assert (run.report["totals"]["now"]["backlog"], stage.jobs.depth(), vhost.depth("orders")) == (0, 1, 1)


def test_the_tasks_for_journals_and_pgmq(stage, receiver):
    stage.dead_letters.send({"currency": "eur"})
    blocks = [block for page in ("pgmq-editing.md", "pgmq.md", "journal.md") for block in BLOCKS[page]]
    stage.run_tasks([task for block in blocks for task in stage.localised(block)])
    assert (stage.jobs.column("message"), stage.dead_letters.depth()) == ([{"currency": "eur"}], 0)
    assert receiver.bodies == [{"order": 2}]


@on("4")
def test_rabbitmqs_entry_and_examples(stage, fleet, vhost):
    stage.add_broker(vhost)
    vhost.work_queue("billing")
    vhost.dead_letters([broker_job(1, queue="billing")], "billing")
    secrets = {"vault_rabbitmq_url": vhost.url, "vault_rabbitmq_password": PASSWORD}
    fleet.hosts = {"web2": {**stage.localised(BLOCKS["rabbitmq.md"][0]), **secrets}}
    assert fleet.run("survey").report["totals"]["now"]["backlog"] == 2

    vhost.drain("orders.dlq")  # A canary would wait for a worker.
    tasks = [task for name in ("info", "export") for task in stage.examples(f"rabbitmq_{name}")]
    (flush, empty), (undo, discard) = stage.examples("rabbitmq_flush"), stage.examples("rabbitmq_restore")
    fleet.env["RABBITMQ_URL"] = vhost.url
    tasks += [flush, {**discard, "check_mode": True}, undo, *stage.examples("rabbitmq_replay")]
    stage.run_tasks([*tasks, {**empty, "check_mode": True}])
    assert vhost.depths("billing", "billing.XQ") == [1, 0]


def test_the_entries_and_examples_of_job_frameworks(stage, fleet, redis_server, cluster):
    stage.add_job_servers(redis_server.url, App.after_outage(cluster, "oban").dsn)
    sidekiq = SidekiqJobs(redis_server.client)
    for queue in ("default", "mail"):
        sidekiq.declare(queue)
    sidekiq.add_failed([Job(1, "ChargeJob", queue="mail")])
    on_redis, in_postgresql = map(stage.localised, BLOCKS["redis.md"] + BLOCKS["job-tables.md"])
    fleet.hosts = {"web2": {**on_redis, **in_postgresql, "vault_redis_password": ""}}
    assert fleet.run("survey").report["totals"]["now"]["backlog"] == 1 + FAILED

    def run(task, **more):
        ((module, options),) = [(key.rpartition(".")[2], value) for key, value in task.items() if key != "name"]
        result = run_module(module, **{**options, "login_password": None, **more})
        assert not result["failed"], result
        return result

    info, export, flush, restore, replay = (
        stage.examples(f"jobs_{name}") for name in ("info", "export", "flush", "restore", "replay")
    )
    assert ([run(task)["unknown"] for task in info], run(*export)["exported"]) == ([[], []], 1)
    assert (run(*flush)["flushed_dead"], run(restore[1], check=True)["discarded"]) == (1, 1)
    assert run(restore[0])["restored"] == 1
    assert [run(task, check=True)["replayed"] for task in replay] == [0, 1]  # A canary would wait for a worker.


def test_hookds_variables_and_configuration(stage, tmp_path, receiver):
    def from_role(block):
        variables = stage.localised(block)
        return {key.removeprefix("hook_daemon_"): value for key, value in variables.items() if key != "recovery_hookd"}

    examples = [
        (from_role(BLOCKS["hookd.md"][0]), "/orders", 202),
        (stage.localised(BLOCKS["hookd.md"][2]), "/orders", 202),
        (from_role(BLOCKS["mempalace.md"][1]), "/mine", 200),
    ]
    for number, (given, path, status) in enumerate(examples, 1):
        home = tmp_path / f"example{number}"
        home.mkdir()
        with Hookd(home, **{key: value for key, value in given.items() if key not in ("listen", "state_dir")}) as hookd:
            assert hookd.post(path, {"dir": "/srv/a"}) == status
            wait_for(lambda number=number: len(receiver.requests) == number)


def test_the_play_that_unblocks_a_route(stage, receiver):
    answers = iter([500, 200])
    receiver.reply = lambda request: (next(answers), {})
    stage.hookd.post("/notify", {"n": 1})
    wait_for(lambda: stage.hookd.gauge("route_blocked", "notify"))
    stage.play([{**play, "hosts": "all", "gather_facts": False} for play in stage.localised(BLOCKS["hookd.md"][1])])
    wait_for(lambda: receiver.bodies == [{"n": 1}] * 2)


@pytest.mark.oldest_ansible
def test_the_modules_examples(stage, fleet, billing, receiver):
    examples = stage.examples
    Queue(billing.database, "slow_lane")
    Queue(billing.database, "mail").send(job("m1", "mail", "send_digest"))
    billing.attempt(job("j1"), status="Success")
    # `fleet` is only for the roles. The service is stopped for the ledger's examples, and its own starts it again.
    last = ["ledger_dispatch", "ledger_service"]
    names = [name for name in MODULES if name not in ("fleet", *last) and not name.startswith(("rabbitmq", "jobs"))]
    tasks = [task for name in [*names, *last] for task in examples(name)]
    stage.dead_letters.send({"order": 1}, {"error": "KeyError"})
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
    assert stage.jobs.column("message") == [{"order": 1}]
    assert run_module("journal_info", path=fleet.home / "journal")["pending"] == 0
