"""PGMQ databases: failed jobs in archives that have statuses, dead-letter queues, and the live queues."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._common.errors import RecoveryError
from ...module_utils._pgmq.options import (
    database_options,
    flush_options,
    info_options,
    plan_options,
    replay_options,
    selection_options,
)
from ...module_utils._postgres.options import SECRET_KEYWORDS
from ...module_utils._survey.database_entries import DatabaseReading, archive_options, dead_letter_options
from ...module_utils._survey.entries import Entry, only, without
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.settings import as_list, as_switch
from .._run.state import Store
from .queues import QUEUES, RUN_ON, Flushing, QueueKind, Replay

Database = Store[DatabaseReading]
_CONNECTION = {**database_options(), **RUN_ON}
_SURVEY_KEYS = ("stalled_after", "reread_threshold", "group_by")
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
    flushing = Flushing("pgmq_flush", "pgmq_restore", ("flushed_active", "flushed_archived"))

    def entry_options(self) -> Options:
        own: Options = {"all_statuses": {}, "dead_letters": {}}
        return {**_CONNECTION, **without(replay_options(), "receipt"), **only(info_options(), *_SURVEY_KEYS), **own}

    def flush_options(self) -> Options:
        fixed = ("queues", "all_queues", "target", "backup", "run_id", "reason", "operator")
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
        # The module would also replay the jobs that succeeded, and a fleet must not do that by omission.
        everything = as_switch(entry.pop("all_statuses", False), f"{where}.all_statuses")
        if not everything and not only(entry, "status", "message_ids", "msg_ids") and entry.get("source") != "queue":
            entry.update(status=["Failure"], may_be_plain=True)
        if "status" in entry:
            entry["status"] = sorted(as_list(entry["status"]))
        return entry

    def connection(self, entry: Entry) -> Entry:
        return only(entry, *_CONNECTION)

    def selection(self, entry: Entry) -> Entry:
        return without(only(entry, *_identity_keys(), "dead_letters"), "queues")

    def to_restore(self, entry: Entry) -> Entry:
        return {**super().to_restore(entry), "runs": _MOST_RUNS}

    def replays(self, store: Database) -> list[Replay]:
        entry, own = self.entries[store.index], store.own_parts or store.parts
        reading = store.before
        entries = []
        if any(reading.queues[name].replayable > reading.dead_letters.get(name, 0) for name in own):
            listed = [name for name in own if name in entry.get("queues", own)]
            narrowed = entry if store.own_parts is None else {**without(entry, "all_queues"), "queues": listed}
            entries.append((archive_options(narrowed), narrowed))
        for dead, queue in entry.get("dead_letters", {}).items():
            if dead in own and reading.dead_letters[dead]:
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
        left_out = self.left_out(store)
        unmapped = [name for name, queue in store.latest.queues.items() if "unmapped" in queue.left_out]
        mapping = {name: name.removesuffix("_dlq") for name in unmapped if name.removesuffix("_dlq") in store.parts}
        if mapping:
            pairs = ", ".join(f"{dead}: {queue}" for dead, queue in mapping.items())
            why = (
                f"Recover {store.name}, and move its dead letters back too. "
                f"To have every recover do that, give its entry `dead_letters: {{{pairs}}}`"
            )
            yield Advice("dead_letters", why, [self.replay_alone(host, store, commands, dead_letters=mapping)])
        if left_out["unknown_outcome"]:
            why = (
                f"{left_out['unknown_outcome']} jobs of {store.name} were archived with no status, as happens when a "
                "worker does not know their actor. If the workers' log says that they did not run, replay them"
            )
            replay = self.replay_alone(host, store, commands, status=["unknown_outcome"], dead_letters={})
            yield Advice("unknown_outcome", why, [replay])


def _identity_keys() -> list[str]:
    return [key for key in (*selection_options(), *plan_options()) if key != "delay"]
