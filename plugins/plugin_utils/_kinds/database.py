"""PGMQ databases: failed jobs in archives that have statuses, dead-letter queues, and the live queues."""

from __future__ import annotations

from ...module_utils._pgmq.jobs.request import statuses_of
from ...module_utils._pgmq.options import PgmqFlush, PgmqInfo, PgmqReplay, PgmqRestore, RowFilters, Server
from ...module_utils._postgres.options import SECRET_KEYWORDS
from ...module_utils._survey.entries import Entry, only, without
from .._run.settings import as_list
from .queue_driver import QueueDriver


def _name(typed: object) -> str:
    return str(typed).strip().lower()


def _translate(entry: Entry) -> Entry:
    """PGMQ ignores the case of a name. `only_queues` keeps some of the entry's queues and dead-letter queues."""
    entry = {"only_failures": True, **entry, "receipt": True}
    if "queue" in entry:
        entry.setdefault("queues", entry.pop("queue"))
    for key in only(entry, "queues", "only_queues"):
        entry[key] = sorted(set(map(_name, as_list(entry[key]))))
    if "status" in entry:
        entry["status"] = sorted(as_list(entry["status"]))
    if "dead_letters" in entry:
        entry["dead_letters"] = {
            _name(dead): list(map(_name, served)) if isinstance(served, list) else served and _name(served)
            for dead, served in entry["dead_letters"].items()
        }
    if "queues" not in entry:  # Even with `dead_letters`, it covers the whole database.
        entry.setdefault("all_queues", True)
    if "only_queues" not in entry:
        return entry
    names: list[str] = entry["only_queues"]
    mapping = only(entry.get("dead_letters", {}), *names)
    queues = sorted(set(names).intersection([*mapping, *as_list(entry.get("queues", names))]))
    return {**without(entry, "all_queues", "only_queues"), "queues": queues, "dead_letters": mapping}


def _spell_out(selection: Entry) -> Entry:
    """An entry that says `status: Failure` means the same failed jobs as one that says nothing."""
    if not selection.get("only_failures"):
        return selection
    statuses = statuses_of(PgmqReplay(**only(selection, *PgmqReplay.spec())))
    return {**without(selection, "only_failures"), **({} if statuses is None else {"status": statuses})}


PGMQ = QueueDriver(
    name="database",
    variable="recovery_databases",
    shortcuts={"recovery_dsn": "dsn"},
    tags=("pgmq", "databases"),
    column="JOBS",
    section="databases",
    modules="pgmq",
    server=Server.spec(),
    info=PgmqInfo.spec(),
    replay=PgmqReplay.spec(),
    flush=PgmqFlush.spec(),
    restore=PgmqRestore.spec(),
    survey_module="survey_pgmq",
    secret_keys=("login_password", *SECRET_KEYWORDS),
    selects_by=("only_failures", "assume_status"),
    filters_by=(
        *RowFilters.spec(),
        "per",
        "related_queues",
        "source",
        "include_in_flight",
        "include_successes",
        "keep_order",
    ),
    spell_out=_spell_out,
    for_found_queues={"find_wrapper": True},
    queue_name=_name,
    own_keys={"only_queues": {}},
    translate=_translate,
)
