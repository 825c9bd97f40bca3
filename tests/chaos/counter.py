"""A faulty receiver that counts what it took. It shares no code with the collection."""

import random
import time
from collections import Counter

from tests.support.receiver import Receiver


class CountingReceiver:
    """`item(request)` names what a request delivers. A GET of an item or its Idempotency-Key is a truthful probe."""

    def __init__(self, trial, item, in_turn=False):
        self.arrivals = Counter()
        self.unanswered = 0  # Taken, and then the connection was dropped: the sender cannot know.
        self._trial = trial
        self._item = item
        self._keys = set()
        self._random = random.Random(trial.random.random())
        self._server = trial.stack.enter_context(Receiver(self._answer, in_turn=in_turn))
        self.url = self._server.url
        self.options = {"type": "http", "url": self.url}
        trial.repeat(self._outage, 8)

    def _outage(self, own):
        self._server.stop()
        self._trial.faults["receiver outages"] += 1
        self._trial.calm.wait(own.uniform(0, 0.5))
        self._server.start()

    def _answer(self, request):
        self._server.requests.clear()
        if request.method == "GET":
            return 200 if self.arrivals[request.path[1:]] or request.path[1:] in self._keys else 404, {}
        luck = 1 if self._trial.calm.is_set() else self._random.random()
        self._trial.faults["bad replies"] += luck < 0.03
        if luck < 0.02:
            return 503 if luck < 0.01 else 500, {}
        with self._trial.counting:
            self.arrivals[self._item(request)] += 1
            self.unanswered += luck < 0.03
        self._keys.add(request.headers["Idempotency-Key"])
        time.sleep(0.002)
        return None if luck < 0.03 else (200, {})
