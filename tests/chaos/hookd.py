"""hookd is killed while hooks keep coming in on both kinds of route."""

import http.client
import time
from contextlib import suppress
from itertools import count

from tests.chaos.counter import CountingReceiver
from tests.chaos.journal import CONCURRENCY, stored_items
from tests.chaos.trial import Trial, Verdict
from tests.support.hookd import Hookd


class HookdTrial(Trial):
    label = "hookd"
    options = ()  # Of both routes.

    @staticmethod
    def item_of(request):
        return request.body["item"]

    def set_up(self):
        self.receivers = {
            name: CountingReceiver(self, self.item_of, in_turn=name == "once") for name in ("again", "once")
        }
        routes = {
            name: {"receiver": receiver.options, "backoff_max": 0.05, **dict(self.options)}
            for name, receiver in self.receivers.items()
        }
        routes["again"].update(idempotent=True, concurrency=CONCURRENCY)
        self.hookd = Hookd(self.home, routes, state_dir=str(self.disk() / "state"))
        self.hookd.start().kill()  # It needs room once, for its directories.
        self.owed = {name: set() for name in routes}
        self.numbers = count()
        for route in ("again", "again", "once"):
            self.repeat(lambda own, route=route: self.post(route, own), 0.05)

    def post(self, route, own):
        item = f"hook-{next(self.numbers)}"
        with suppress(OSError, http.client.HTTPException):
            if self.hookd.post(f"/{route}", {"item": item}) == 202:
                self.owed[route].add(item)

    def live(self, seconds):
        self.launch("hookd.__main__", ["--config", self.hookd.file, self.hookd.log], seconds)
        self.kills += 1

    def resolve(self):
        options = {"all_uncertain": True, "resolution": "probe", "probe": self.receivers["once"].url, "reason": "chaos"}
        self.module("ledger_resolve", path=self.hookd.state / "once/ledger", **options)

    def step(self):
        # On a busy machine, hookd can take longer than that to start. It must have accepted something to be judged.
        extra = 0 if all(self.owed.values()) else 0.1 * self.kills
        self.live(self.random.uniform(0, 0.7) + extra)
        self.resolve()

    def stored(self, route):
        return stored_items(self.hookd.state / route / "journal")

    def finish(self):
        end = time.monotonic() + 120
        while (self.stored("again") or self.stored("once")) and time.monotonic() < end:
            self.live(3)
            self.resolve()
        bounds = {"again": CONCURRENCY * self.kills + self.receivers["again"].unanswered, "once": 0}
        return {
            label: Verdict.of(self.owed[route], self.receivers[route].arrivals, self.stored(route), bounds[route])
            for route, label in [("again", f"{self.label}, idempotent"), ("once", f"{self.label}, ledger")]
        }
