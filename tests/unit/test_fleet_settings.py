"""What is meant to narrow a run does so or is refused, and the printed commands keep to it."""

import json
import shlex
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
import yaml
from ansible import context
from ansible.parsing.splitter import parse_kv

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._survey.queues import QueueReading, QueuesReading
from ansible_collections.outage.recovery.plugins.module_utils._survey.reading import Reading
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet import waits
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.flush import Flush
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.gate import Gate
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.notifying import notify
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.playbook import Playbook
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.reading import read_into
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.recover import Recover
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.summary import summarise
from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.variables import refuse_idle_shortcuts
from ansible_collections.outage.recovery.plugins.plugin_utils._kinds.broker import RABBITMQ
from ansible_collections.outage.recovery.plugins.plugin_utils._kinds.queues import QueueKind
from ansible_collections.outage.recovery.plugins.plugin_utils._report.wording import headline, state_of
from ansible_collections.outage.recovery.plugins.plugin_utils._run.commands import Commands, read_safeguards
from ansible_collections.outage.recovery.plugins.plugin_utils._run.state import HostState, QueueStore, Store
from ansible_collections.outage.recovery.plugins.plugin_utils._run.step import Step
from tests.support import reports

DSN = "postgresql://ops@db/app"
ENTRY = {"dsn": DSN, "queues": ["billing"]}


@pytest.fixture
def playbook(monkeypatch):
    def make(inventory=(), typed=(), kind=Recover, templates=()):
        """`templates` has variables as they were written, where that differs from their values."""
        monkeypatch.setattr(context, "CLIARGS", {"extra_vars": [json.dumps(dict(typed))]})
        values = {"inventory_hostname": "web1", **dict(inventory), **dict(typed)}
        task = SimpleNamespace(check_mode=False, variables={**values, **dict(templates)}, variable=values.get)
        step, state = Step(task, kind.name), HostState("web1")
        step.run, step.deadline = SimpleNamespace(hosts=lambda names: [state]), lambda variable: 0
        return kind(step)

    return make


def host(name, **more):
    return HostState(name, stores=[Store("journal", "/srv", 0, Reading())], **more)


@pytest.mark.parametrize(
    "name", ["limit", "canary", "verify", "store", "replay_options", "search", "cause", "dead_letters"]
)
def test_null_does_not_lift_a_bound(playbook, name):
    recover = playbook({f"recovery_{name}": None})
    with pytest.raises(RecoveryError, match=f"recovery_{name} is null"):
        recover.scope.check(), recover.prepare(HostState("web1"))


@pytest.mark.parametrize("queues", [None, "", " "])
def test_a_failed_lookup_does_not_select_all_queues(playbook, queues):
    with pytest.raises(RecoveryError, match=r"recovery_queues is (null|empty)"):
        playbook(typed={"recovery_dsn": DSN, "recovery_queues": queues}).kinds["database"].listed()


def test_an_empty_list_of_queues_selects_none(playbook):
    (entry,) = playbook(typed={"recovery_dsn": DSN, "recovery_queues": []}).kinds["database"].listed().values()
    assert (entry["queues"], "all_queues" in entry) == ([], False)


def test_an_inventorys_own_recovery_dsn_is_no_further_entry(playbook):
    def listed(*args, **more):
        return list(playbook(*args, **more).kinds["database"].listed().values())

    inventory, dsn = {"recovery_databases": [ENTRY]}, {"recovery_dsn": DSN}
    assert listed({**inventory, **dsn}) == [ENTRY]
    assert listed(inventory, dsn, templates={"recovery_databases": [{"dsn": "{{ recovery_dsn }}"}]}) == [ENTRY]
    assert len(listed(inventory, dsn)) == len(listed({**inventory, "recovery_dsn": f"{DSN}2"})) == 2


def test_recovery_queues_does_not_pass_for_a_filter_on_the_inventory(playbook):
    def check(*args, **more):
        recover = playbook(*args, **more)
        refuse_idle_shortcuts(recover.kinds.values(), recover.step.settings)

    inventory, queues = {"recovery_databases": [ENTRY]}, {"recovery_queues": "orders"}
    with pytest.raises(RecoveryError, match="belongs to recovery_dsn or recovery_amqp_url"):
        check(inventory, queues)
    check(inventory, {**queues, "recovery_dsn": DSN})
    check(inventory, queues, templates={"recovery_databases": [{"queues": "{{ recovery_queues }}"}]})


def test_recovery_limit_does_not_pass_for_a_bound_on_a_flush(playbook):
    with pytest.raises(RecoveryError, match="recovery_limit does not narrow a flush"):
        playbook(typed={"recovery_limit": 10}, kind=Flush).prepare(HostState("web1"))
    playbook({"recovery_limit": 10}, kind=Flush).prepare(HostState("web1"))


@pytest.mark.parametrize("options", [{"receiver": {"api_key": "SECRET"}}, {"dsn": "postgresql://ops:SECRET@db/app"}])
def test_what_commands_repeat_may_hold_no_secret(playbook, options):
    with pytest.raises(RecoveryError, match="holds a secret"):
        read_safeguards(playbook({"recovery_replay_options": options}).step, ["api_key"])


def test_a_command_does_not_give_one_hosts_rate_to_another(playbook):
    fleet = [host(f"web{rate}", safeguards={"recovery_rate": rate, "recovery_limit": 9}) for rate in (50, 5)]
    assert Commands(playbook().step, fleet).recover().endswith("recover -e recovery_limit=9")


def test_a_command_asks_for_typed_entries_that_hold_a_secret(playbook):
    entries = [{"dsn": "postgresql://ops:SECRET@db/app", "queues": ["it's"]}]
    fleet = [HostState("web0", unknown="refused"), host("web1", typed={"recovery_databases": True})]
    line = Commands(playbook(typed={"recovery_databases": entries}).step, fleet).recover()
    assert "SECRET" not in line

    def paste(**env):
        shell = ["/bin/sh", "-c", line.replace("ansible-playbook", r"printf '%s\n'")]
        return subprocess.run(shell, env=env, capture_output=True, text=True, check=False)

    assert "RECOVERY_DATABASES: export it" in paste().stderr
    words = paste(RECOVERY_DATABASES=json.dumps(entries)).stdout.splitlines()
    assert yaml.safe_load(words[1]) == {"recovery_databases": entries}


@pytest.mark.parametrize(
    "value",
    ["a1b2c3", "0123", "mq:5672/ (a, b)", "a=b c=d", "Zoë", "it's", 'a "b"', "a\\n", " a", "a\nb", "{{ 1 }}", "$HOME;"],
)
def test_ansible_reads_a_commands_text_back_unchanged(playbook, value):
    text = shlex.split(Commands(playbook().step, []).recover(recovery_search=value))[-1]
    given = (json.loads(text) if text.startswith("{") else parse_kv(text))["recovery_search"]
    assert given == ({"__ansible_unsafe": value} if "{{" in value else value)


def test_a_run_never_widens_the_entrys_own_filter(playbook):
    entry = {"url": "amqp://mq/", "cause_ids": ["a11111", "b22222"], "search": "ann"}
    narrowed = playbook({"recovery_brokers": [entry], "recovery_cause": "b22222,c33333"})
    assert narrowed.kinds["broker"].entries[0]["cause_ids"] == ["b22222"]
    with pytest.raises(RecoveryError, match="has a `search` of its own"):
        playbook({"recovery_brokers": [entry], "recovery_search": "bob"}).kinds["broker"].to_read(0)


def test_one_list_and_one_entry_feed_several_drivers(playbook):
    redis = replace(
        RABBITMQ,
        name="redis",
        shortcuts={"recovery_redis_url": "url"},
        claims=lambda entry: entry["url"].startswith("redis"),
        also_counts=lambda entry: "queues" not in entry,
    )
    entries = [{"url": "amqp://a/", "queues": ["work"]}, {"url": "redis://b"}, {"url": "amqp://c/"}]
    recover = playbook({"recovery_brokers": entries}, {"recovery_redis_url": "redis://d"})
    first, second = (QueueKind(recover.step, recover.scope, one, [RABBITMQ, redis]) for one in (RABBITMQ, redis))
    assert (list(first.entries), list(second.entries)) == ([0, 2], [1, 2, 3])

    def store(index, **queues):
        return second.identify(index, second.entries[index], QueuesReading(instance="b", replayable=3, queues=queues))

    own, counted = (store(index, work=QueueReading(backlog=3, replayable=3)) for index in (1, 2))
    assert (second.can_move(own), second.can_move(counted), counted.before.backlog) == (True, False, 3)
    assert (store(1).before.absent, store(2).before.absent) == (False, True)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"type": "http", "secret_ulr": "http://127.0.0.1/SECRET"}, "The nearest is `secret_url`"),
        ("http://127.0.0.1/SECRET", "must be a mapping"),
    ],
)
def test_a_bad_recovery_notify_is_only_a_warning(playbook, tmp_path, given, said):
    step = playbook({"recovery_notify": given}).step
    step.run.read = lambda *key: None
    (warning,) = notify(step, reports.report(), "text", tmp_path / "memory.json")
    assert (said in warning, "SECRET" in warning) == (True, False)


def test_a_second_reading_on_the_controller_does_not_vouch_for_a_lost_host(playbook):
    recover, state = playbook(), HostState("web1", unknown="lost", unreachable=True)
    read_into(recover, state, first=False)
    assert (state.unknown, state.unreachable) == ("lost", True)


def judged(recover, store):
    report = summarise(recover, [HostState("web1", stores=[store])])
    recover.judge(report)
    return report


def test_jobs_that_cannot_be_followed_are_not_done(playbook):
    def lose_connection(*args, **options):
        raise RecoveryError("The connection was lost.")

    recover = playbook({"recovery_databases": [ENTRY]})
    store = QueueStore("database", "app", 0, QueuesReading(backlog=2), after=QueuesReading(), receipt={"run": 1})
    store.done.delivered, recover.step.state.stores, recover.step.modules.call = 2, [store], lose_connection
    waits.follow_up(recover)
    report = judged(recover, store)
    assert (report.ok, report.verdict, report.totals.follow_up.unknown) == (True, "not clear yet", 2)


def test_a_quarantine_is_not_clear(playbook):
    store = Store("journal", "/srv", 0, Reading(backlog=2), after=Reading(quarantined=2))
    report = judged(playbook(), store)
    assert (report.ok, report.clear, state_of(report.hosts[0])) == (True, False, "quarantined")
    assert headline(report) == "recover: done (1 host), 2 quarantined"


@pytest.mark.parametrize("kind", [Playbook, Gate, Flush])
@pytest.mark.parametrize(
    ("found", "clear"),
    [({}, True), ({"backlog": 500}, False), ({"quarantined": 1}, False), ({"stopped_by_recover": True}, False)],
)
def test_clear_means_that_nothing_is_stuck_whatever_the_limits(playbook, kind, found, clear):
    report = reports.report(reports.row("web1", reports.store(**found)))
    playbook(kind=kind).judge(report)
    assert (report.ok, report.clear, state_of(report.hosts[0]) == "ok") == (True, clear, clear)
