"""Dispatches and resolutions are killed while the ledger's owner keeps adding rows under the lock."""

import fcntl
import os
from contextlib import suppress
from itertools import count

from tests.chaos.counter import CountingReceiver
from tests.chaos.trial import Trial, Verdict
from tests.support.stores import read_ledger


class LedgerTrial(Trial):
    def set_up(self):
        self.path = self.disk() / "state"
        self.path.touch()
        # In turn, so that a probe never overtakes the request of a dispatcher that has just been killed.
        self.receiver = CountingReceiver(self, lambda request: request.body["id"], in_turn=True)
        self.owed, self.foreign = set(), set()
        self.numbers = count()
        self.repeat(self.write_as_owner, 0.2)

    def write_as_owner(self, own):
        names = [f"note-{next(self.numbers)}" for dummy in range(8)]
        other = f"bus:{names[0]}|50%|%41|x\n".encode()
        rows = [other, *(f"serve:{name}|queued%7C2026-12-24T03:00:00Z\n".encode() for name in names)]
        draft = self.path.with_name(".state.writing")
        with suppress(OSError), open(f"{self.path}.lock", "ab") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            rows += self.path.read_bytes().splitlines(keepends=True)
            draft.write_bytes(b"".join(sorted(rows, key=lambda row: row.split(b"|")[0])))
            os.rename(draft, self.path)
            self.owed.update(names)
            self.foreign.add(other)

    def operations(self):
        probe = {"all_uncertain": True, "resolution": "probe", "probe": self.receiver.url, "reason": "chaos"}
        return {"ledger_resolve": probe, "ledger_dispatch": {"receiver": self.receiver.options}}

    def step(self):
        name = f"item-{next(self.numbers)}"
        if self.random.random() < 0.2 and self.risk("ledger_item", path=self.path, ids=[name]):
            self.owed.add(name)
        for module, options in self.operations().items():
            self.risk(module, path=self.path, **options)

    def finish(self):
        for module, options in self.operations().items():
            self.module(module, path=self.path, **options)
        unsettled = {name for name, value in read_ledger(self.path).items() if not value.startswith("delivered")}
        verdict = Verdict.of(self.owed, self.receiver.arrivals, unsettled)
        verdict.lost += len(self.foreign - set(self.path.read_bytes().splitlines(keepends=True)))
        return {"ledger": verdict}
