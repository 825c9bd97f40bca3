"""Journals: directories of requests that could not be sent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...module_utils._common.text import some
from ...module_utils._journal.options import replay_options
from ...module_utils._journal.selecting.selection import FILE_OPTIONS as PATTERNS
from ...module_utils._journal.selecting.selection import FILTERS, journal_options
from ...module_utils._survey.entries import MUST_EXIST, Entry, only, without
from ...module_utils._survey.file_readings import JournalReading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options, absolute
from .._run.modules import Result
from .._run.reading import FILES_ONLY
from .._run.sending import limit_of, note_cause, send, send_canary_first
from .._run.state import Store
from .files import (
    FILE_OPTIONS,
    RECEIVER_SECRETS,
    advise_on_quarantine,
    put_back,
    quarantined_causes,
    receiver_check,
)
from .kind import GateLimit, StoreKind

Journal = Store[JournalReading]
PENDING_LIMIT = GateLimit("recovery_gate_max_pending", "pending entry", 0)


class JournalKind(StoreKind[Journal]):
    name = "journal"
    variable = "recovery_journals"
    column = "JOURNALS"
    tags = ("journals", "journal")
    gate_limit = PENDING_LIMIT
    secret_keys = RECEIVER_SECRETS
    survey_module = FILES_ONLY
    reading_type = JournalReading
    distinct_by = ("path", *FILTERS, *PATTERNS)

    def entry_options(self) -> Options:
        return {**replay_options({}), **FILE_OPTIONS}

    def checked(self, entry: Entry, where: str) -> Entry:
        return {**entry, "path": absolute(entry.get("path"), f"{where}.path")}

    def to_read(self, index: int) -> Entry:
        return only(self.entries[index], *journal_options(), *MUST_EXIST)

    def identify(self, index: int, entry: Entry, reading: JournalReading) -> Journal:
        return Store(self.name, entry["path"], index, reading, path=entry["path"])

    def plan(self, stores: Sequence[Journal]) -> None:
        for store in stores:
            causes = self.scope.causes
            store.has_work = bool(quarantined_causes(store, causes)) if causes else _has_work(store.before)
            if causes and not store.has_work:
                store.errors.append(f"The entries with that cause cannot be put back. Read {store.path}/quarantine.")

    def health_check(self, store: Journal) -> Entry | None:
        entry = {"receiver": {"type": "palace"}, **self.entries[store.index]}
        return receiver_check(entry) if store.before.backlog or self.scope.causes else None

    def recover(self, store: Journal) -> None:
        def replay(args: Entry) -> Result:
            return send(self.step, store, "journal_replay", args, counted="attempted")

        settings = self.step.settings
        audit = {"operator": settings.operator, **({"reason": settings.reason} if settings.reason else {})}
        entry = {**audit, **without(self.entries[store.index], *FILE_OPTIONS)}
        moved = put_back(self.step, store, only(entry, "path", *FILTERS, *PATTERNS), self.scope.causes)
        for result in send_canary_first(self.step, store, entry, replay, counted="attempted"):
            self._count(store, result)
            result.require()
            # The module only warns of these. They fail a first host, but its other stores still get their turn.
            causes = [cause["cause"] for cause in result["causes"] if cause["outcome"] != "rejected"]
            if causes:
                store.errors.append(self.step.secrets.mask(f"Not every entry was accepted: {', '.join(causes)}."))
            if result["stopped"] == "blocked":
                store.errors.append("Another replay is working on it, maybe that of an interrupted run. Let it finish.")
        if self.step.check_mode and moved:  # They are still in the quarantine, so the replay has not seen them.
            store.found, limit = (store.found or 0) + moved, limit_of(self.step, store, entry)
            store.done.delivered += moved if limit is None else max(0, min(moved, limit - store.done.delivered))

    def _count(self, store: Journal, result: Result) -> None:
        for cause in result.get("causes", ()):
            if cause["outcome"] != "rejected":  # The quarantine has that cause.
                note_cause(self.step, store, cause["cause"], cause["count"])
        if result.get("found") is None:
            return
        done = store.done
        # After a canary, a second call finds what the first has left, and excludes the same entries again.
        store.found = done.total - done.excluded + result["found"] + result["damaged"]
        done.delivered += result["succeeded"]
        done.merged += result["merged"]
        done.quarantined += result["quarantined"]
        done.excluded = result["excluded"]
        store.actions.append(f"{result['succeeded']} sent")

    def can_move(self, store: Journal) -> bool:
        return _has_work(store.latest)

    def advise(self, host: str, store: Journal, commands: Commands) -> Iterator[Advice]:
        reading = store.latest
        if reading.stranger_files:
            why = (
                f"Look at {some(reading.stranger_files, 3)} in {store.path}, which is not read because of its name. "
                "Add it to the entry's `ignore_files`, or name it in its `files` if it is waiting to be sent"
            )
            yield Advice("stranger_files", why, [])
        others = [name for name in reading.unrecognised_files if name not in reading.stranger_files]
        if others:
            why = (
                f"Look at {some(others, 3)} in {store.path}. Add a pattern to the entry's `files` "
                "for what is waiting to be sent, and to its `ignore_files` for the rest"
            )
            yield Advice("unrecognised_files", why, [])
        yield from advise_on_quarantine(host, store, str(store.path), commands)


def _has_work(reading: JournalReading) -> bool:
    return reading.backlog > reading.held_back or bool(reading.damaged)
