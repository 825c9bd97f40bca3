"""Replays and quarantine moves are killed while writers that take no lock keep appending."""

import os
import re
import time
from contextlib import suppress
from datetime import datetime, timezone
from itertools import count

from tests.chaos.counter import CountingReceiver
from tests.chaos.trial import Trial, Verdict
from tests.support.stores import DAY, line

CONCURRENCY = 4


def stored_items(directory):
    """Whatever still looks like an item in any file there, found without the collection's reader."""
    files = [path for path in directory.iterdir() if path.is_file()]
    return {found.decode() for path in files for found in re.findall(rb'item\\?": \\?"([\w-]+)', path.read_bytes())}


class JournalTrial(Trial):
    def set_up(self):
        self.path = self.disk() / "journal"
        self.path.mkdir()
        self.receiver = CountingReceiver(self, lambda request: request.body.get("item") or request.body["ts"])
        self.owed = set()
        self.newest = {}  # Of a target that is written again and again, the last request must arrive.
        self.numbers = count()
        self.replay_kills = 0
        for dummy in range(3):
            self.repeat(self.write_item, 0.06)
        self.repeat(self.write_target, 0.01)

    def append(self, entry, own):
        """As the owner's writer, sometimes slow between opening and writing. True if all of it is on disk."""
        with suppress(OSError), open(self.path / DAY, "ab", buffering=0) as stream:
            time.sleep(own.uniform(0, 0.6) if own.random() < 0.03 else 0)
            written = stream.write(line(entry))
            os.fsync(stream.fileno())
            return written == len(line(entry))
        return False

    def write_item(self, own):
        item = f"written-{next(self.numbers)}"
        if self.append({"dir": "/srv", "item": item, "ts": datetime.now(timezone.utc).isoformat()}, own):
            self.owed.add(item)

    def write_target(self, own):
        target, stamp = f"/srv/{next(self.numbers) // 200}-{own.randrange(5)}", datetime.now(timezone.utc).isoformat()
        if self.append({"dir": target, "wing": "w", "mode": "convos", "ts": stamp}, own):
            self.newest[target] = stamp

    def step(self):
        luck = self.random.random()
        if luck < 0.1:
            item = f"enqueued-{next(self.numbers)}"
            if self.risk("journal_enqueue", path=self.path, requests=[{"item": item}], required_fields=[]):
                self.owed.add(item)
        elif luck < 0.2:
            self.risk("journal_quarantine", path=self.path, match={"item": "*[0-4]"})
        elif luck < 0.3:
            self.risk("journal_quarantine", path=self.path, state="absent")
        else:
            before = self.kills
            self.risk("journal_replay", path=self.path, receiver=self.receiver.options, concurrency=CONCURRENCY)
            self.replay_kills += self.kills - before

    def finish(self):
        self.module("journal_quarantine", path=self.path, state="absent")
        self.module("journal_replay", path=self.path, receiver=self.receiver.options, concurrency=CONCURRENCY)
        bound = CONCURRENCY * self.replay_kills + self.receiver.unanswered
        owed = self.owed | set(self.newest.values())
        return {"journal": Verdict.of(owed, self.receiver.arrivals, stored_items(self.path), bound)}
