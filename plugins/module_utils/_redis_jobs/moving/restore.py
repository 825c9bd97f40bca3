"""jobs_restore on Redis. It is no run of its own: what is left in the backup is what remains to do."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, Optional

from ..._common.errors import RecoveryError
from ..._jobs_options import JobsRestore
from ..._queues.jobs.filters import Filters
from ..frameworks.installation import UNREADABLE, Failure, FailureSet, Installation
from ..layout import FRAMEWORKS
from ..server import Command, Server
from ..storage import BACKUPS, BackedUp, StoredRun, parsed
from ..walk import Entry, Walk
from . import scripts
from .mover import Choice, Mover, Source

_Place = Optional[FailureSet]  # None for members that cannot be read, which can only be discarded.
_SOON = 3600


class Restore(Mover[_Place, Optional[BackedUp]]):
    counter = "taken"

    def __init__(self, server: Server, options: JobsRestore, seconds_left: Callable[[], float]) -> None:
        super().__init__(server, StoredRun(server, options.run_id), seconds_left, options.rate)
        self._options, self._filters = options, Filters(options)
        self._discards = options.state == "discarded"
        self._owners: dict[tuple[str, str], Installation] = {}
        self._counted: Counter[str] = Counter()  # By set: the jobs that a count has taken as restored.
        self._most_kept: dict[str, float] = {}  # By set: how many jobs its framework keeps there.

    def sources(self) -> list[Source]:
        stored, server = self.stored, self.server
        record = stored.load()
        if record is None and not server.ask("EXISTS", stored.backup_key):
            if self._discards:
                return []
            is_listed = server.ask("SISMEMBER", BACKUPS, stored.id)
            raise RecoveryError(
                f"The backup {stored.id!r} was deleted or evicted from {server.address}. Discard it to unlist it."
                if is_listed
                else f"There is no backup or run {stored.id!r} at {server.address}. Check the run_id and the number of "
                "the database. jobs_info lists the backups."
            )
        if record and not record.has_backup and not self._discards:
            raise RecoveryError(f"The run {stored.id!r} kept no backup. Only a flush with `backup: true` does.")
        return [] if self._filters.selects_nothing else [Source(stored.backup_key, math.inf)]

    def choose(
        self, source: str, page: Sequence[Entry], walk: Walk, for_a_count: bool
    ) -> list[Choice[_Place, BackedUp | None]]:
        choices: list[Choice[_Place, BackedUp | None]] = []
        items = [(entry, parsed(BackedUp, entry[0])) for entry in page]
        for place, group in groupby(items, lambda item: self._place(item[1])):
            if place is None:
                wanted = [] if self._filters else group
                choices += [(None, entry, None) if self._discards else UNREADABLE for entry, kept in wanted]
            else:
                choices += self._choose(place, [(entry, kept) for entry, kept in group if kept], walk, for_a_count)
        return choices

    def request(self, place: _Place, batch: list[tuple[_Place, Entry, BackedUp | None]]) -> tuple[str, dict[str, Any]]:
        source = self.stored.backup_key
        if self._discards or place is None:
            jobs = [[*entry, [f"{kept.copies}{n}" for n in kept.kept] if kept else []] for dummy, entry, kept in batch]
            return scripts.DISCARD, {"source": source, "jobs": jobs}
        items = [(entry, kept) for dummy, entry, kept in batch if kept]
        most = max(self._most_failures(place, items[0][1]), *(kept.set_size for entry, kept in items))
        return scripts.restore(place.owner.keeping_lua), {
            "source": source,
            "target": place.key,
            "most": most < math.inf and most,
            "jobs": [[*entry, kept.member, self._score(place, kept), _moves(place, kept)] for entry, kept in items],
        }

    def save_run(self) -> None:
        pass

    def reload(self) -> None:
        self.stored.load()

    def finish(self, stopped: str | None) -> None:
        super().finish(stopped)
        if missing := self.stored.close_backup(self._options.state if not self._filters else "restored"):
            raise RecoveryError(
                f"{missing} jobs of the backup {self.stored.id!r} were deleted or evicted from {self.server.address}, "
                "and cannot be restored. Discard the backup to unlist it."
            )
        for owner in () if self._discards else self._owners.values():
            self.warnings += [problem.detail for problem in owner.problems(sorted(owner.queues))]
        if stuck := sum(self.counts.excluded.values()):
            raise RecoveryError(f"{stuck} jobs could not be restored, and stay in the backup. The warning says why.")

    def _place(self, kept: BackedUp | None) -> _Place:
        if kept is None or kept.framework not in FRAMEWORKS:
            return None
        name = (kept.framework, kept.prefix)
        if name not in self._owners:
            self._owners[name] = FRAMEWORKS[kept.framework](self.server, kept.prefix)
        self._owners[name].queues.update(filter(None, [kept.queue]))
        return FailureSet(self._owners[name], kept.source, kept.queue)

    def _choose(
        self, place: FailureSet, items: list[tuple[Entry, BackedUp]], walk: Walk, for_a_count: bool
    ) -> Iterator[Choice[_Place, BackedUp | None]]:
        owner, options = place.owner, self._options
        is_other_prefix = options.prefix and options.prefix.removesuffix(":") != owner.prefix.removesuffix(":")
        if options.framework not in (None, owner.name) or is_other_prefix:
            return
        if self._filters:
            jobs = owner.read(place, [Failure(kept.member, kept.score, _copies(place, kept)) for entry, kept in items])
            walk.fit(len(jobs), sum(job.size for job in jobs))
            items = [item for item, job in zip(items, jobs) if self._filters.accept(job)]
        for entry, kept in items:
            reason = self._reason(place, kept) if for_a_count and not self._discards else None
            yield reason or (place, entry, kept)

    def _reason(self, place: FailureSet, kept: BackedUp) -> str | None:
        """What the script would say."""
        moves = _moves(place, kept)
        questions: list[Command] = [("ZCARD", place.key), ("ZSCORE", place.key, kept.member)]
        questions += [place.owner.asking_if_in_use(kept.member, key) for key, copy, expires in moves]
        size, *found = self.server.ask_all([*questions, *(("EXISTS", copy) for key, copy, expires in moves)])
        if any(found[: len(moves) + 1]):
            return "id_in_use"
        if not all(found[len(moves) + 1 :]):
            return "incomplete"
        if (size or 0) + self._counted[place.key] >= max(self._most_failures(place, kept), kept.set_size):
            return "dead_set_full"
        self._counted[place.key] += 1
        return None

    def _most_failures(self, place: FailureSet, kept: BackedUp) -> float:
        if place.key not in self._most_kept:
            self._most_kept[place.key] = place.owner.most_failures(_copies(place, kept))
        return self._most_kept[place.key]

    def _score(self, place: FailureSet, kept: BackedUp) -> str:
        """If its framework would delete it at once, its time in the backup does not count."""
        now, score = self.server.now(), float(kept.score)
        end = place.owner.deleted_at(score)
        if end is None or not kept.at < end < now + _SOON:
            return kept.score
        return repr(score + math.ceil(now - kept.at) * place.owner.score_per_second)


def _copies(place: FailureSet, kept: BackedUp) -> list[str]:
    return [f"{kept.copies}{n + 1}" for n in range(len(place.owner.job_keys(place, kept.member)))]


def _moves(place: FailureSet, kept: BackedUp) -> list[tuple[str, str, bool]]:
    """Each key that the job had, with its copy and whether it had an expiry."""
    keys = place.owner.job_keys(place, kept.member)
    return [(keys[n - 1], f"{kept.copies}{n}", n in kept.expiring) for n in kept.kept]
