"""SIGKILL before every system call that changes a file."""

import gzip
import json
import shutil
from collections import Counter
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from ansible_collections.outage.recovery.plugins.module_utils._journal.sending import rounds
from tests.support.crash import run_forked
from tests.support.stores import append, copy_sample, http, left_in, line, mine, names, owners_view, quarantined


def each_kill(tmp_path, prepare, module, **options):
    """Yields a fresh journal after a kill at each step in turn."""
    for step in count(1):
        journal = tmp_path / "journal"
        shutil.rmtree(journal, ignore_errors=True)
        prepare(journal)
        if run_forked(module, kill_at=step, path=journal, **options) is not None:
            assert step > 4
            return
        yield journal


def test_replay(tmp_path, receiver):
    statuses = {"code/b": 422, "notes/café": 500}

    def prepare(journal):
        copy_sample("journal", tmp_path)
        receiver.requests.clear()

    receiver.reply = lambda request: (statuses.get(names([request.body])[0], 200), {})
    for journal in each_kill(tmp_path, prepare, "journal_replay", receiver=http(receiver)):
        assert not run_forked("journal_replay", path=journal, receiver=http(receiver))["failed"]
        sent = [name for name in names(receiver.bodies) if name != "notes/café"]
        assert len(set(sent)) == 6 and len(sent) <= 7
        assert names(owners_view(journal)) == ["notes/café"]
        assert sorted(record["length"] for record in quarantined(journal)) == [22, 24, 64, 114]
        assert not list(journal.glob("*claim*")) + list(journal.glob("*replay*"))


ORDERS = [{"order": number} for number in range(4)]
OTHER_KINDS = {
    "events.jsonl.2.gz": gzip.compress(b"".join(map(line, ORDERS))),
    "batch.json": json.dumps(ORDERS, indent=2).encode(),
    "batch.json.gz": gzip.compress(json.dumps(ORDERS, indent=2).encode()),
}


@pytest.mark.parametrize("name", OTHER_KINDS)
def test_replay_of_other_kinds_of_file(tmp_path, receiver, name):
    def prepare(journal):
        append(journal, OTHER_KINDS[name], name=name)
        receiver.requests.clear()

    receiver.reply = lambda request: ({0: 422, 2: 500}.get(request.body["order"], 200), {})
    options = {"files": [name], "receiver": http(receiver)}
    for journal in each_kill(tmp_path, prepare, "journal_replay", **options):
        run_forked("journal_replay", **options, path=journal)
        sent = [body["order"] for body in receiver.bodies if body["order"] != 2]
        assert set(sent) == {0, 1, 3} and len(sent) <= 4
        assert [json.loads(record["entry"]) for record in quarantined(journal)] == ORDERS[:1]
        (left,) = (
            path for path in left_in(journal) if path.name not in ("quarantine", ".failed-before") and path.is_file()
        )
        assert json.loads(left.read_bytes()) in (ORDERS[2], [ORDERS[2]])


def test_setting_aside_from_the_rotated_sample(tmp_path):
    options = {"files": ["*"], "match": {"order": [1, 3, 5, 7]}}
    for journal in each_kill(
        tmp_path, lambda path: copy_sample("rotated-journal", tmp_path).rename(path), "journal_quarantine", **options
    ):
        run_forked("journal_quarantine", path=journal, **options)
        assert sorted(json.loads(record["entry"])["order"] for record in quarantined(journal)) == [1, 3, 5, 7]
        groups = run_forked("journal_info", path=journal, files=["*"], group_by=["order"])["groups"]
        assert sorted((group["key"]["order"], group["count"]) for group in groups) == [("2", 1), ("4", 1), ("6", 1)]


def test_a_replay_that_resumes_in_the_middle_of_a_file(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(rounds, "_SHARE_FOR_READING", 1e-12)
    options = {"receiver": http(receiver), "deadline": 600}

    def prepare(journal):
        append(journal, *(mine(name, second) for second, name in enumerate("abcd")))
        run_forked("journal_replay", path=journal, match={"dir": "/srv/b"}, limit=1, **options)
        receiver.requests.clear()

    for journal in each_kill(tmp_path, prepare, "journal_replay", **options):
        run_forked("journal_replay", path=journal, **options)
        assert set(names(receiver.bodies)) == set("acd") and len(receiver.bodies) <= 4
        assert not left_in(journal)


def test_setting_aside(tmp_path):
    entries = [mine("a"), mine("b"), mine("a"), mine("a", 1)]
    options = {"match": {"dir": "/srv/a"}}
    for journal in each_kill(tmp_path, lambda path: append(path, *entries), "journal_quarantine", **options):
        run_forked("journal_quarantine", path=journal, **options)
        assert (owners_view(journal), len(quarantined(journal))) == ([mine("b")], 3)


def test_putting_back(tmp_path):
    entries = [mine("a"), mine("a"), mine("b")]

    def prepare(journal):
        run_forked("journal_quarantine", path=append(journal, *entries))

    for journal in each_kill(tmp_path, prepare, "journal_quarantine", state="absent"):
        run_forked("journal_quarantine", path=journal, state="absent")
        assert (owners_view(journal), quarantined(journal)) == (entries, [])


def test_any_interleaving_matches_a_simple_model(tmp_path_factory, receiver):
    targets = st.sampled_from("abcd")
    kills = st.none() | st.integers(1, 14)

    class Journal(RuleBasedStateMachine):
        """The model: the targets that are owed a send, and how many sends in all have an excuse."""

        def __init__(self):
            super().__init__()
            self.path = tmp_path_factory.mktemp("journal")
            self.owed = set()
            self.kills = self.repeats = 0
            self.seconds = count()

        @rule(target_names=st.lists(targets, min_size=1, max_size=4), torn=st.booleans())
        def write(self, target_names, torn):
            append(self.path, b'{"dir": "/to' * torn, *(mine(name, next(self.seconds)) for name in target_names))
            self.owed.update(target_names)

        @rule(name=targets)
        def enqueue(self, name):
            run_forked("journal_enqueue", path=self.path, requests=[mine(name, next(self.seconds))])
            self.owed.add(name)

        @rule(name=targets, kill_at=kills)
        def set_aside_and_put_back(self, name, kill_at):
            run_forked("journal_quarantine", path=self.path, match={"dir": f"/srv/{name}"}, kill_at=kill_at)
            run_forked("journal_quarantine", path=self.path, state="absent", kill_at=kill_at)
            run_forked("journal_quarantine", path=self.path, state="absent")

        @rule(failing=st.sets(targets), limit=st.integers(1, 5), kill_at=kills)
        def replay(self, failing, limit, kill_at):
            receiver.requests.clear()
            receiver.reply = lambda request: (500 if names([request.body])[0] in failing else 200, {})
            result = run_forked("journal_replay", path=self.path, receiver=http(receiver), limit=limit, kill_at=kill_at)
            accepted = Counter(name for name in names(receiver.bodies) if name not in failing)
            self.repeats += sum(times - (name in self.owed) for name, times in accepted.items())
            self.owed -= set(accepted)
            self.kills += result is None

        @invariant()
        def all_that_is_owed_is_pending_and_only_kills_repeat(self):
            groups = run_forked("journal_info", path=self.path, group_by=["dir"])["groups"]
            pending = set(names([group["key"] for group in groups]))
            assert self.owed <= pending
            assert self.repeats + len(pending - self.owed) <= self.kills

    run_state_machine_as_test(Journal, settings=settings(max_examples=15, stateful_step_count=12))
