"""Make a route's hooks durable. Those that arrive during one fsync share the next."""

from __future__ import annotations

import asyncio
import logging
import queue
import threading
import time
from contextlib import suppress

from .bodies import Bodies, Uploads
from .config import Route
from .precedence import Precedence
from .repeats import Repeats
from .writer import IncomingHook, StoreResult, Writer

# Delivery deletes no file that is open, so it is kept open only this long.
_OPEN_SECONDS = 0.1


class Intake:
    """One batch at a time goes to a thread of its own. An executor would cost as much again as writing the batch."""

    def __init__(self, route: Route, precedence: Precedence) -> None:
        self.bodies = Bodies(route.directory)
        self.bodies.note_leftovers()
        self.uploads = Uploads(self.bodies, route.max_bytes, precedence)
        self.repeats = Repeats(route)
        self.stored = threading.Event()  # Set whenever there is something new to deliver.
        self._name = route.name
        self._loop = asyncio.get_running_loop()
        self._writer = Writer(route, self.bodies, self.repeats)
        self._writer_in_use = threading.Lock()
        self._batches: queue.SimpleQueue[list[IncomingHook]] = queue.SimpleQueue()
        self._incoming_hooks: list[IncomingHook] = []
        self._waiting: list[asyncio.Future[StoreResult]] = []  # One for each of the arrivals.
        self._writing: list[asyncio.Future[StoreResult]] = []
        self._refusal: str | None = None
        threading.Thread(target=self._write_batches, args=(precedence,), daemon=True).start()

    @property
    def repeats_total(self) -> int:
        return self._writer.repeats

    def store(self, incoming: IncomingHook) -> asyncio.Future[StoreResult]:
        """Resolves once the hook, or the one that it repeats, is fsynced, or has been refused."""
        if not (self._waiting or self._writing):
            self._loop.call_soon(self._hand_over)
        stored = self._loop.create_future()
        self._incoming_hooks.append(incoming)
        self._waiting.append(stored)
        return stored

    def save_ids(self) -> None:
        """For the delivery thread. On return, a repeat of any hook that it has read is known without its line."""
        with self._writer_in_use:
            self._writer.save_ids()

    def dismiss(self, hook_id: str) -> None:
        """For the delivery thread. On return, the sender can send this hook again."""
        with self._writer_in_use:
            self._writer.dismiss(hook_id)

    def note_refusal(self, refusal: str | None) -> None:
        if refusal and refusal != self._refusal:
            logging.error("%s: refusing hooks: %s", self._name, refusal)
        self._refusal = refusal

    def _hand_over(self) -> None:
        self._writing, self._waiting = self._waiting, []
        if self._incoming_hooks:
            self._batches.put(self._incoming_hooks)
            self._incoming_hooks = []

    def _answer(self, store_results: list[StoreResult]) -> None:
        refusal = None
        for store_result, stored in zip(store_results, self._writing):
            refusal = store_result.refusal or refusal
            if not stored.cancelled():
                stored.set_result(store_result)
        if not self.stored.is_set():
            self.stored.set()
        self.note_refusal(refusal)
        self._hand_over()

    def _write_batches(self, precedence: Precedence) -> None:
        precedence.count_as_accepting()
        while True:
            self._write(self._batches.get())
            close_at = time.monotonic() + _OPEN_SECONDS
            with suppress(queue.Empty):
                while (left := close_at - time.monotonic()) > 0:
                    self._write(self._batches.get(timeout=left))
            with self._writer_in_use:
                self._writer.close()
                if not self._writing:
                    self._writer.try_saving_ids()

    def _write(self, incoming_hooks: list[IncomingHook]) -> None:
        try:
            with self._writer_in_use:
                store_results = self._writer.write(incoming_hooks)
        except Exception:  # pylint: disable=broad-except  # Else a bug would leave every later sender unanswered.
            logging.exception("%s: cannot store hooks", self._name)
            store_results = [StoreResult("", "hookd's log says why")] * len(incoming_hooks)
        with suppress(RuntimeError):  # The loop has ended, and nobody waits for an answer.
            self._loop.call_soon_threadsafe(self._answer, store_results)
