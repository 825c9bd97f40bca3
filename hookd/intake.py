"""Make a route's hooks durable. Those that arrive during one fsync share the next."""

from __future__ import annotations

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from .bodies import Bodies
from .config import Route
from .writer import Arrival, Receipt, Writer

# Delivery deletes no file that is open, so it is kept open only this long.
_OPEN_SECONDS = 0.1


class Intake:
    def __init__(self, route: Route) -> None:
        self.bodies = Bodies(route.directory)
        self.bodies.note_leftovers()
        self.stored = threading.Event()  # Set whenever there is something new to deliver.
        self._name = route.name
        self._writer = Writer(route, self.bodies)
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[Arrival, asyncio.Future[Receipt]]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._closer: asyncio.TimerHandle | None = None
        self._refusal: str | None = None

    @property
    def repeats(self) -> int:
        return self._writer.repeats

    def store(self, arrival: Arrival) -> asyncio.Future[Receipt]:
        """Resolves once the hook, or the one that it repeats, is fsynced, or has been refused."""
        loop = asyncio.get_running_loop()
        stored: asyncio.Future[Receipt] = loop.create_future()
        self._waiting.append((arrival, stored))
        if self._flusher is None or self._flusher.done():
            self._flusher = loop.create_task(self._flush(loop))
        return stored

    def save_ids(self) -> None:
        """For the delivery thread. On return, a repeat of any hook that it has read is known without its line."""
        self._thread.submit(self._writer.save_ids).result()

    async def _flush(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            self._closer = self._closer or loop.call_later(_OPEN_SECONDS, self._close)
            receipts = await loop.run_in_executor(self._thread, self._writer.write, [item[0] for item in batch])
            refusal = None
            for receipt, (dummy, stored) in zip(receipts, batch):
                refusal = receipt.refusal or refusal
                if not stored.cancelled():
                    stored.set_result(receipt)
            self.stored.set()
            self.note_refusal(refusal)

    def note_refusal(self, refusal: str | None) -> None:
        if refusal and refusal != self._refusal:
            logging.error("%s: refusing hooks: %s", self._name, refusal)
        self._refusal = refusal

    def _close(self) -> None:
        self._closer = None
        busy = self._flusher and not self._flusher.done()
        self._thread.submit(self._writer.close if busy else self._writer.rest)
