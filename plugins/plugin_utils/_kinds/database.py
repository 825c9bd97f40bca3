"""PGMQ databases: failed jobs in archives that have statuses, dead-letter queues, and the live queues."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ...module_utils._common.errors import RecoveryError
from ...module_utils._pgmq.jobs.filters import NAMING_FILTERS
from ...module_utils._pgmq.options import (
    database_options,
    flush_options,
    info_options,
    plan_options,
    replay_options,
    selection_options,
)
from ...module_utils._pgmq.server.dead_letters import may_serve
from ...module_utils._postgres.options import SECRET_KEYWORDS
from ...module_utils._survey.database_causes import NO_STATUS
from ...module_utils._survey.database_entries import DatabaseReading, archive_options, dead_letter_options
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.reading import CauseDetail
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.settings import as_list, as_switch
from .._run.state import Store
from .._text import counted
from .queues import QUEUES, RUN_ON, Flushing, FlushRequest, QueueKind, Replay

Database = Store[DatabaseReading]
_CONNECTION = {**database_options(), **RUN_ON}
_SURVEY_KEYS = ("stalled_after", "reread_threshold", "group_by")
_FAILURES = {"status": ["Failure"], "may_be_plain": True}
_MOST_CAUSES = 10  # That get advice. The report has the commands of all.
_MOST_RUNS = 10_000  # How far back an undo looks for its flush.


class DatabaseKind(QueueKind[DatabaseReading]):
    name = "database"
    variable = "recovery_databases"
    column = "JOBS"
    tags = ("databases", "pgmq")
    secret_keys = ("login_password", *SECRET_KEYWORDS)
    section = "databases"
    reading_type = DatabaseReading
    shortcuts = ("recovery_dsn", QUEUES)
    address_key = "dsn"
    replay_module = "pgmq_replay"
    flushing = Flushing(
        "pgmq_flush",
        "pgmq_restore",
        ("flushed_active", "flushed_dead", "flushed_archived"),
        ("include_replayed", "include_in_flight", "allow_expiry"),
    )

    def entry_options(self) -> Options:
        own: Options = {"dead_letters": {}, "only_queues": {}}
        return {**_CONNECTION, **without(replay_options(), "receipt"), **only(info_options(), *_SURVEY_KEYS), **own}

    def flush_options(self) -> Options:
        fixed = ("queues", "all_queues", "dead_letters", "target", "backup", "run_id", "reason", "operator")
        return without(flush_options(), *fixed)

    def queue_name(self, typed: str) -> str:
        return typed.strip().lower()

    def checked(self, entry: Entry, where: str) -> Entry:
        entry = dict(super().checked(entry, where))
        if "queue" in entry:
            entry.setdefault("queues", entry.pop("queue"))
        if "queues" in entry:
            entry["queues"] = sorted(set(map(self.queue_name, as_list(entry["queues"]))))
        if "dead_letters" in entry:
            if not all(entry["dead_letters"].values()):
                raise RecoveryError(f"{where}.dead_letters must name a queue for each dead-letter queue.")
            pairs = entry["dead_letters"].items()
            entry["dead_letters"] = {self.queue_name(str(dead)): self.queue_name(str(queue)) for dead, queue in pairs}
        if entry.get("dead_letters") and "msg_ids" in entry:
            raise RecoveryError(f"{where} has `msg_ids` and `dead_letters`, but each queue has ids of its own.")
        if "only_queues" in entry:
            entry = self._narrowed(entry, sorted(set(map(self.queue_name, as_list(entry["only_queues"])))))
        everything = as_switch(entry.get("include_successes", False), f"{where}.include_successes")
        if not everything and not only(entry, *NAMING_FILTERS) and entry.get("source") != "queue":
            entry.update(_FAILURES)
        if "status" in entry:
            entry["status"] = sorted(as_list(entry["status"]))
        return entry

    def _narrowed(self, entry: Entry, names: list[str]) -> Entry:
        """It keeps its name, so that recovery_store still selects it."""
        listed = entry.get("queues", names)
        return {
            **without(entry, "all_queues"),
            "only_queues": names,
            "queues": [name for name in names if name in listed],
            "named_after": entry.get("queues", ["all queues"]),
            "dead_letters": only(entry.get("dead_letters", {}), *names),
        }

    def identify(self, index: int, entry: Entry, reading: DatabaseReading) -> Database:
        store = super().identify(index, entry, reading)
        if "named_after" in entry:
            store.name = self.store_name(index, reading, entry["named_after"])
        return store

    def connection(self, entry: Entry) -> Entry:
        return only(entry, *_CONNECTION)

    def selection(self, entry: Entry) -> Entry:
        return without(only(entry, *_identity_keys(), "dead_letters"), "queues")

    def to_flush(self, entry: Entry, queues: Sequence[str]) -> Entry | None:
        settings, mapping = self.step.settings, entry.get("dead_letters", {})
        found = {**self.connection(entry), **_FAILURES, **only(entry, "assume_status")}
        if not _means_failures(settings.get("recovery_flush_target"), settings.mapping("recovery_flush_options")):
            found["assume_status"] = True
        found["dead_letters"] = {dead: queue for dead, queue in mapping.items() if dead in queues or queue in queues}
        if "queues" not in entry:
            return found
        # A dead-letter queue that the entry does not list is found by way of the queue that it serves.
        unlisted = set(queues).difference(entry["queues"], mapping)
        listed = [one for one in entry["queues"] if one in queues or any(may_serve(name, [one]) for name in unlisted)]
        listed += [dead for dead in mapping if dead in queues and dead not in listed]
        return {**found, "queues": listed} if listed else None

    def seen_by_flush(self, reading: DatabaseReading, request: FlushRequest | None) -> DatabaseReading:
        seen = super().seen_by_flush(reading, request)
        if not request or request.target == "active-only":
            return seen
        if _means_failures(request.target, request.options):
            seen.backlog = sum(queue.backlog for queue in seen.queues.values())
        for name, dead in reading.dead_letters.items():
            messages = reading.queues[name].active
            if name in seen.queues or (dead.mapped and dead.serves in seen.queues):
                seen.dead_letters[name] = dead
                seen.backlog += 0 if name in seen.queues else messages
            elif messages and dead.serves in seen.queues and "msg_ids" not in request.options:
                seen.unnamed[name] = messages
        return seen

    def flush_defaults(self, store: Database, request: FlushRequest) -> Entry:
        """`dead-only` is what the survey counts: jobs that failed or whose outcome is unknown, and dead letters."""
        mapping = {name: dead.serves or name for name, dead in store.before.dead_letters.items()}
        failures = {"status": ["Failure", "unknown_outcome"], "assume_status": True}
        return {"dead_letters": mapping, **(failures if _means_failures(request.target, request.options) else {})}

    def left_by_flush(self, store: Database) -> dict[str, int]:
        return store.before.unnamed

    def to_restore(self, entry: Entry) -> Entry:
        return {**super().to_restore(entry), "runs": _MOST_RUNS}

    def replays(self, store: Database) -> list[Replay]:
        entry, own = self.entries[store.index], store.own_parts or store.parts
        reading = store.before
        entries = []
        dead_letters = {name: dead.replayable for name, dead in reading.dead_letters.items()}
        if any(reading.queues[name].replayable > dead_letters.get(name, 0) for name in own):
            listed = [name for name in own if name in entry.get("queues", own)]
            narrowed = entry if store.own_parts is None else {**without(entry, "all_queues"), "queues": listed}
            entries.append((archive_options(narrowed), narrowed))
        for dead, queue in entry.get("dead_letters", {}).items():
            if dead in own and dead_letters.get(dead):
                options = dead_letter_options(entry, dead, queue)
                entries.append((options, options))
        takes = (*replay_options(), *_CONNECTION)
        return [
            Replay({"track": True, **only(options, *takes), "receipt": True}, only(identity, *_identity_keys()))
            for options, identity in entries
        ]

    def advise(self, host: str, store: Database, commands: Commands) -> Iterator[Advice]:
        for problem in store.latest.repairs:
            what = {"queues": [problem.queue], "kinds": [problem.kind]}
            repair = commands.module_on(host, store, "outage.recovery.pgmq_repair", **what)
            yield Advice("repair", f"Repair the queue {problem.queue} in {store.name} ({problem.kind})", [repair], True)
        yield from super().advise(host, store, commands)
        yield from self._advise_on_found(host, store, commands)
        if unknown := self.left_out(store)["unknown_outcome"]:
            why = (
                f"{unknown} jobs of {store.name} were archived with no status, as happens when a "
                "worker does not know their actor. If the workers' log says that they did not run, replay them"
            )
            replay = self.replay_alone(host, store, commands, status=["unknown_outcome"], dead_letters={})
            yield Advice("unknown_outcome", why, [replay])

    def _advise_on_found(self, host: str, store: Database, commands: Commands) -> Iterator[Advice]:
        reading = store.latest
        for name, dead in reading.dead_letters.items():
            if name not in _own(store) or "unmapped" not in reading.queues[name].left_out:
                continue
            what = f"{counted(reading.queues[name].left_out['unmapped'], 'dead letter')} of {name} in {store.name}"
            if not dead.serves or "msg_ids" in store.entry_keys:
                why = f"Say where the {what} belong: in an entry without `msg_ids`, `dead_letters: {{{name}: <queue>}}`"
                yield Advice("dead_letter_origin", why, [])
                continue
            unwrap = f" and `unwrap: {dead.unwrap}`" if dead.unwrap else ""
            why = (
                f"Move the {what} back to {dead.serves}. "
                f"To have every recover do that, give its entry `dead_letters: {{{name}: {dead.serves}}}`{unwrap}"
            )
            replay = self.replay_alone(host, store, commands, only_queues=[name], **dead.naming(name))
            yield Advice("dead_letters", why, [replay])

    def advise_on_causes(self, host: str, store: Database, commands: Commands) -> Iterator[Advice]:
        causes = store.latest.causes
        if len(causes) < 2:  # Other advice has its command.
            return
        for label in sorted(causes.keys() - {NO_STATUS}, key=lambda label: (-causes[label], label))[:_MOST_CAUSES]:
            if lines := self._replays_of(label, host, store, commands):
                why = f"Replay only the {counted(causes[label], 'job')} of {store.name} with the cause: {label}"
                yield Advice("replay_cause", why, lines, last=True)

    def replay_cause(self, hosts: Sequence[str], store: Database, cause: CauseDetail, commands: Commands) -> list[str]:
        label = next(label for label, detail in store.latest.details.items() if detail is cause)
        return self._replays_of(label, hosts[0], store, commands) or super().replay_cause(hosts, store, cause, commands)

    def _replays_of(self, label: str, host: str, store: Database, commands: Commands) -> list[str]:
        """Queues on which the same options select the cause share a command."""
        alike: dict[str, list[str]] = {}
        for name in _own(store):
            detail = store.latest.queues[name].details.get(label)
            if detail and detail.selects is not None:
                alike.setdefault(json.dumps(detail.selects), []).append(name)
        return [
            self.replay_alone(host, store, commands, only_queues=names, **json.loads(options))
            for options, names in alike.items()
        ]


def _own(store: Database) -> list[str]:
    return [name for name in store.own_parts or store.parts if name in store.latest.queues]


def _means_failures(target: object, options: Entry) -> bool:
    return target == "dead-only" and not only(options, *NAMING_FILTERS)


def _identity_keys() -> list[str]:
    return [key for key in (*selection_options(), *plan_options()) if key != "delay"]
