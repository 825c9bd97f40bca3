"""PGMQ databases: failed jobs in archives that have statuses, dead-letter queues, and the live queues."""

from __future__ import annotations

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
from ...module_utils._survey.database_entries import DatabaseReading, archive_options, dead_letter_options
from ...module_utils._survey.entries import Entry, only, without
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.settings import as_list, as_switch
from .._run.state import QueueStore
from .._text import counted
from .queue_driver import QueueDriver
from .queues import RUN_ON, FlushRequest, QueueKind, Replay

Database = QueueStore[DatabaseReading]
_CONNECTION = {**database_options(), **RUN_ON}
_SURVEY_KEYS = ("stalled_after", "reread_threshold", "group_by")
_FAILURES = {"status": ["Failure"], "may_be_plain": True}
_MOST_RUNS = 10_000  # How far back an undo looks for its flush.


PGMQ = QueueDriver(
    name="database",
    variable="recovery_databases",
    shortcuts={"recovery_dsn": "dsn"},
    tags=("pgmq", "databases"),
    column="JOBS",
    section="databases",
    modules="pgmq",
    server=database_options(),
    info=info_options(),
    replay=replay_options(),
    flush=flush_options(),
    restore={name: {"type": "bool"} for name in ("include_replayed", "include_in_flight", "allow_expiry")},
    survey_module="survey_pgmq",
    secret_keys=("login_password", *SECRET_KEYWORDS),
)


class DatabaseKind(QueueKind[DatabaseReading]):
    reading_type = DatabaseReading

    def with_queues(self, entry: Entry) -> Entry:
        return entry

    def entry_options(self) -> Options:
        own: Options = {"dead_letters": {}, "only_queues": {}}
        return {**_CONNECTION, **without(replay_options(), "receipt"), **only(info_options(), *_SURVEY_KEYS), **own}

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
        if self.scope.options.get("dead_letters") == {}:  # This run is to leave them alone, so they do not fail it.
            reading.queues = {name: queue for name, queue in reading.queues.items() if "unmapped" not in queue.left_out}
            reading.add_up(reading.queues)
        store = super().identify(index, entry, reading)
        if "named_after" in entry:
            store.name = self.store_name(index, reading, entry["named_after"])
        return store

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

    def seen_by_flush(self, reading: DatabaseReading, request: FlushRequest) -> DatabaseReading:
        seen = super().seen_by_flush(reading, request)
        if request.target == "active-only":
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

    def to_restore(self, entry: Entry, run_id: str) -> Entry:
        return {**super().to_restore(entry, run_id), "runs": _MOST_RUNS}

    def replays(self, store: Database) -> list[Replay]:
        entry, own = self.to_read(store.index), store.own_parts or store.parts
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

    def replay_alone(self, host: str, store: Database, commands: Commands, **options: object) -> str:
        """A command that recovers only this store, with these options in its entry."""
        options = {**commands.safeguards_of[host].get("recovery_replay_options", {}), **options}
        return commands.recover(limit=host, recovery_store=store.name, recovery_replay_options=options)


def _own(store: Database) -> list[str]:
    return [name for name in store.own_parts or store.parts if name in store.latest.queues]


def _means_failures(target: object, options: Entry) -> bool:
    return target == "dead-only" and not only(options, *NAMING_FILTERS)


def _identity_keys() -> list[str]:
    return [key for key in (*selection_options(), *plan_options()) if key != "delay"]
