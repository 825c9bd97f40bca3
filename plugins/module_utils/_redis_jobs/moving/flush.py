"""jobs_flush on Redis. A backup takes a job's keys by renaming them, so every byte stays."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ..frameworks.installation import FailedJob, FailureSet
from ..storage import BACKUPS, FLUSHED, OWN
from ..walk import Entry, Walk
from . import scripts
from .mover import Choice, Source
from .run import StoredTransfer


class Flush(StoredTransfer[None]):
    _set_sizes: dict[str, int]

    @property
    def backup(self) -> str | None:
        return "kept" if self.record.has_backup and self.run.moved > self.stored.counters.taken else None

    def sources(self) -> list[Source]:
        self._set_sizes = dict(zip(self.places, self.server.ask_all([("ZCARD", key) for key in self.places])))
        return super().sources()

    def choose(
        self, source: str, page: Sequence[Entry], walk: Walk, for_a_count: bool
    ) -> list[Choice[FailureSet, None]]:
        place = self.places[source]
        obstacle = place.queue and self.obstacle(place, place.queue)
        return [
            obstacle or job.why_not_flushed or (place, entry, None)
            for entry, job in zip(page, place.owner.read_page(place, page, walk))
            if self.is_selected(place, job) and not self._is_newer(place, job)
        ]

    def request(self, place: FailureSet, batch: list[tuple[FailureSet, Entry, None]]) -> tuple[str, dict[str, Any]]:
        owner, now = place.owner, self.server.now()
        entry = {"framework": owner.name, "prefix": owner.prefix, "source": place.key, "queue": place.queue}
        return scripts.flush(owner.keeping_lua), {
            "source": place.key,
            "jobs": [[member, score, owner.job_keys(place, member)] for same, (member, score), nothing in batch],
            "backup": self.record.has_backup and self.stored.backup_key,
            "entry": json.dumps({**entry, "at": now, "set_size": self._set_sizes[place.key]}),
            "copies": f"{OWN}copy:{self.task}:",
            "backups": BACKUPS,
            "flushed": FLUSHED,
            "at": repr(now),
        }

    def _is_newer(self, place: FailureSet, job: FailedJob) -> bool:
        """Where the score does not say so."""
        return not place.owner.score_is_failure_time and (job.failed_at or 0) > self.record.started + 1
