"""SIGKILL before every system call that changes a file."""

from collections import Counter
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from tests.support.crash import run_forked
from tests.support.stores import doubtful, http, queued, read_ledger, write_ledger


def sent(receiver):
    return Counter(body["id"] for body in receiver.bodies)


def test_dispatch(tmp_path, receiver):
    endings = set()
    for step in count(1):
        receiver.requests.clear()
        ledger = write_ledger(tmp_path / "state", queued("a", "b"))
        if run_forked("ledger_dispatch", kill_at=step, path=ledger, receiver=http(receiver)):
            break
        run_forked("ledger_dispatch", path=ledger, receiver=http(receiver))
        endings |= {(value.split()[0], sent(receiver)[name]) for name, value in read_ledger(ledger).items()}
    assert endings == {("delivered", 1), ("uncertain", 0), ("uncertain", 1), ("queued", 0)}


def test_redeliver(tmp_path, receiver):
    options = {
        "ids": ["a"],
        "resolution": "redeliver",
        "reason": "x",
        "receiver": http(receiver),
    }
    endings = set()
    for step in count(1):
        receiver.requests.clear()
        (tmp_path / "state.audit.jsonl").unlink(missing_ok=True)
        ledger = write_ledger(tmp_path / "state", doubtful("a"))
        if run_forked("ledger_resolve", kill_at=step, path=ledger, **options):
            break
        run_forked("ledger_resolve", path=ledger, **options)
        endings.add((read_ledger(ledger)["a"].split()[0], sent(receiver)["a"]))
        assert '"resolution": "redeliver"' in (tmp_path / "state.audit.jsonl").read_text()
    assert endings == {("delivered", 1), ("uncertain", 0), ("uncertain", 1)}


def test_any_interleaving_matches_a_simple_model(tmp_path_factory, receiver):
    kills = st.none() | st.integers(1, 16)

    class Ledger(RuleBasedStateMachine):
        """The model: the ids that were queued, and what arrived. The probe tells the truth."""

        def __init__(self):
            super().__init__()
            self.path = write_ledger(tmp_path_factory.mktemp("ledger") / "state", {})
            self.ids = set()
            self.arrived = Counter()
            self.status = 200
            receiver.reply = self.answer

        def answer(self, request):
            if request.method == "GET":
                return 200 if self.arrived[request.path[1:]] else 404, {}
            self.arrived[request.body["id"]] += self.status in (200, 500)
            return self.status, {}

        @rule(name=st.sampled_from("abcdef"), kill_at=kills)
        def enqueue(self, name, kill_at):
            run_forked("ledger_item", path=self.path, ids=[name], kill_at=kill_at)
            run_forked("ledger_item", path=self.path, ids=[name])
            self.ids.add(name)

        @rule(status=st.sampled_from([200, 200, 500, 502, 503]), kill_at=kills)
        def dispatch(self, status, kill_at):
            self.status = status
            options = {"receiver": http(receiver), "max_consecutive_failures": 1}
            run_forked("ledger_dispatch", path=self.path, kill_at=kill_at, **options)

        @rule(kill_at=kills)
        def resolve(self, kill_at):
            options = {"all_uncertain": True, "resolution": "probe", "probe": receiver.url, "reason": "x"}
            run_forked("ledger_resolve", path=self.path, kill_at=kill_at, **options)

        @invariant()
        def nothing_is_lost_repeated_or_claimed_without_proof(self):
            records = read_ledger(self.path)
            assert set(records) == self.ids
            for name, value in records.items():
                assert self.arrived[name] in {"delivered": [1], "queued": [0]}.get(value.split()[0], [0, 1])

        def teardown(self):
            self.resolve(None)
            self.dispatch(200, None)
            assert +self.arrived == Counter(self.ids)

    run_state_machine_as_test(Ledger, settings=settings(max_examples=15, stateful_step_count=14))
