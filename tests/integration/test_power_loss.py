"""The power fails at each moment of a run, and the next run starts from what the disk had."""

from collections import Counter
from itertools import count

import pytest

from tests.support.crash import run_forked
from tests.support.power_loss import Recording
from tests.support.stores import append, doubtful, http, mine, names, owners_view, queued, read_ledger, write_ledger


class Stage:
    """Each scenario records a run, and returns it with a function that judges one loss in a rebuilt directory."""

    def __init__(self, tmp_path, receiver):
        self.root = tmp_path / "disk"
        self.root.mkdir()
        self._receiver = receiver
        self._log = tmp_path / "arrived"  # A file, since the forked module does not see the receiver's memory change.
        self._log.touch()
        receiver.reply = self._answer

    def _answer(self, request):
        name = request.body.get("id") or names([request.body])[0]
        if name == "bad":
            return 400, {}
        with self._log.open("a") as log:
            print(name, file=log)
        return 200, {}

    def _arrived(self):
        return tuple(self._log.read_text().split())

    def _record(self, module, **params):
        recording = Recording(self.root, self._arrived, lambda: run_forked(module, **params))
        assert not recording.result["failed"] and recording.result["changed"], recording.result
        return recording

    def _arrivals_after(self, loss, module, path):
        self._log.write_text("")
        result = run_forked(module, path=path, receiver=http(self._receiver))
        assert not result["failed"], result
        return Counter(loss.world + self._arrived())

    def enqueue(self):
        def judge(root, loss):
            assert not loss.acknowledged or names(owners_view(root / "new")) == ["a"]

        return self._record("journal_enqueue", path=self.root / "new", requests=[mine("a")]), judge

    def replay(self):
        def judge(root, loss):
            assert set(self._arrivals_after(loss, "journal_replay", root)) == {"a", "b"}
            kept = b"".join(file.read_bytes() for file in root.glob("quarantine/*"))
            assert b"/srv/bad" in kept and b"torn" in kept and not owners_view(root)

        append(self.root, mine("a"), mine("a", 1), b'{"torn\n', mine("bad", 2), mine("b", 3))
        return self._record("journal_replay", path=self.root, receiver=http(self._receiver)), judge

    def dispatch(self, others=0):
        def judge(root, loss):
            left = read_ledger(root / "state")
            assert len(left) == others + 2
            assert not loss.acknowledged or all(left[name].startswith("delivered") for name in "ab")
            arrivals = self._arrivals_after(loss, "ledger_dispatch", root / "state")
            for name in "ab":
                state = read_ledger(root / "state")[name].split()[0]
                assert arrivals[name] in {"delivered": [1], "queued": [0], "uncertain": [0, 1]}[state]

        records = {**dict.fromkeys(map(str, range(others)), "cc|2026-12-24T01:00:00Z"), **queued("a", "b")}
        ledger = write_ledger(self.root / "state", records)
        return self._record("ledger_dispatch", path=ledger, receiver=http(self._receiver)), judge

    def dispatch_in_place(self):
        return self.dispatch(others=600)

    def resolve(self):
        def judge(root, loss):
            audited = any(b'"dismiss"' in file.read_bytes() for file in root.glob("*.audit.jsonl"))
            dismissed = read_ledger(root / "state") == {"a": "cc"}
            assert audited if dismissed else read_ledger(root / "state") and not loss.acknowledged

        ledger = write_ledger(self.root / "state", doubtful("a"))
        return self._record("ledger_resolve", path=ledger, ids=["a"], resolution="dismiss", reason="x"), judge


@pytest.mark.parametrize("scenario", ["enqueue", "replay", "dispatch", "dispatch_in_place", "resolve"])
def test_nothing_is_lost_and_that_takes_both_kinds_of_sync(tmp_path, receiver, scenario):
    recording, judge = getattr(Stage(tmp_path, receiver), scenario)()
    roots = (tmp_path / str(number) for number in count())
    sound = recording.losses()
    for loss in sound:
        judge(loss.rebuild(next(roots)), loss)
    for without in ("files", "directories"):
        with pytest.raises(AssertionError):
            for loss in recording.losses(without):
                if loss not in sound:
                    judge(loss.rebuild(next(roots)), loss)
