"""Keep the time of a route's last progress, from which `stalled` is told."""

from __future__ import annotations

import math
import time
from contextlib import suppress

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._hookd.progress import note_progress
from .config import Route
from .receiver_wrappers import RejectsWhatKeepsFailing


class Progress:
    """While one request keeps failing, the delivery of others does not count, or steady traffic would hide it."""

    def __init__(self, route: Route) -> None:
        self._receivers: list[RejectsWhatKeepsFailing] = []
        self._directory = route.directory
        self._pause = min(1.0, route.stalled_after / 10) or 1.0
        self._due = -math.inf

    def watch(self, receiver: RejectsWhatKeepsFailing) -> None:
        self._receivers.append(receiver)

    def note(self) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._pause
            with suppress(RecoveryError), Directory.make(self._directory) as route:
                note_progress(route, min([time.time(), *(receiver.failing_since for receiver in self._receivers)]))
