"""Read a PGMQ database for the survey."""

from __future__ import annotations

import os
from collections import Counter

from .._common.errors import RecoveryError
from .._common.text import some
from .._pgmq.follow_up import follow_up
from .._pgmq.info import describe, explain_behind
from .._pgmq.options import database_options, info_options, open_database
from .._pgmq.server.dead_letters import is_dead_letter_queue, may_serve, work_queue_of, wrapper_key
from .._pgmq.server.queues import Catalog
from .._postgres.connection import connection_string
from .database_causes import NO_STATUS, Facts, count_causes, describe_causes
from .database_entries import DatabaseReading, DeadLetterQueue, Repair, archive_options, dead_letter_options
from .decisions import MOST_DECISIONS
from .entries import SHOW_PAYLOADS, Entry, validated
from .queues import Failure, FollowUp, QueueReading, joined
from .reading import Decision, Reading

_CONNECT_SECONDS = 10
_BY_ACTOR = ["actor_name", "status"]
_NOT_IN_BACKLOG = ("on_queue",)  # Of the reasons in `excluded`.


def read(entry: Entry) -> list[Reading]:
    entry = {"queues": entry["queue"], **entry} if "queue" in entry else entry
    params = _params(archive_options(entry))
    reading = DatabaseReading(address=_address(params))
    try:
        if "receipts" in entry:
            reading.follow_up = FollowUp()
            for receipt in entry["receipts"]:
                reading.follow_up.add(FollowUp(**follow_up(params, receipt, entry.get("dead_letters"))._asdict()))
        else:
            _read_queues(reading, entry, params)
    except RecoveryError as error:
        return [DatabaseReading(error=str(error), address=reading.address)]
    return [reading]


def _read_queues(reading: DatabaseReading, entry: Entry, params: Entry) -> None:
    info = describe(params, False)
    if info["database"]["behind"]:
        raise RecoveryError(explain_behind(info["database"]["behind"]))
    if entry.get("may_be_plain") and not entry.get("assume_status"):
        _require_statuses(info)
    reading.time, reading.instance, reading.notes = (
        info["database"]["now"],
        info["database"]["instance"],
        info["warnings"],
    )
    reading.queues = {name.lower(): _queue(facts, entry, params) for name, facts in info["queues"].items()}
    unfailed = sum(max(0, queue.replayable - queue.backlog) for queue in reading.queues.values())
    if unfailed:
        reading.notes.append(
            f"the entry selects {unfailed} archived jobs that are not known to have failed. "
            "Those that succeeded would run again, at every recover"
        )
    # An entry that names jobs, or includes successes, can still be recovered. It must not open a gate.
    if blind := [name for name, facts in info["queues"].items() if facts["failed_jobs"] is None]:
        reading.faults.append(_explain_blind(blind))
    problems = list(info["problems"])
    reading.dead_letters = _dead_letter_queues(entry, params, info)
    for name, dead in reading.dead_letters.items():
        options = dead_letter_options(entry, name, dead.serves)
        dead_info = describe({**_params(options), "runs": 0}, False, known_current=True)
        problems += [problem for problem in dead_info["problems"] if problem not in problems]
        (facts,) = dead_info["queues"].values()
        if facts["active"] and dead.serves and not dead.mapped and "unwrap" not in entry:
            with open_database(params) as database, database.transaction():
                dead.unwrap = wrapper_key(database, Catalog(database).find(name))
        _add_dead_letters(reading, name, _queue(facts, options, params), "msg_ids" not in entry)
    for name, queue in reading.queues.items():
        if is_dead_letter_queue(name) or name in reading.dead_letters:  # No worker is meant to read it.
            queue.waiting, queue.oldest_waiting, queue.stalled, queue.poison = 0, None, 0, 0
    reading.add_up(reading.queues)
    _add_problems(reading, problems)
    runs = info["runs"] or []
    reading.backups = [run["run_id"] for run in runs if run["backup"]]
    reading.decisions = [
        Decision(run["started"], run["operator"], run["reason"] or "", run["kind"], [run["run_id"]], 1)
        for run in runs[:MOST_DECISIONS]
        if {name.lower() for name in run["queues"]} & set(reading.queues)
    ]


def _require_statuses(info: Facts) -> None:
    blind = [
        name
        for name, queue in info["queues"].items()
        if queue["remoulade"] and queue["archived_total"] and not queue["has_statuses"]
    ]
    if blind:
        raise RecoveryError(_explain_blind(blind))


def _explain_blind(queues: list[str]) -> str:
    return (
        f"The archive of {some(queues)} has Remoulade's jobs, and none has a `status` header, so failed jobs cannot "
        "be told from the others. Remoulade writes it only with its PostgreSQL state backend. To judge only the "
        "live queues and the dead letters, give the entry `assume_status: true`."
    )


def _dead_letter_queues(entry: Entry, params: Entry, info: Facts) -> dict[str, DeadLetterQueue]:
    """Those that the entry maps, and those of its queues that their names give away."""
    listed, names = {name.lower() for name in info["queues"]}, [name.lower() for name in info["queue_names"]]
    queues = {
        name: DeadLetterQueue(work_queue_of(name, names), mapped=False)
        for name in names
        if (name in listed and is_dead_letter_queue(name)) or may_serve(name, listed)
    }
    queues.update({name: DeadLetterQueue(queue, mapped=True) for name, queue in entry.get("dead_letters", {}).items()})
    counted = listed if params["source"] == "queue" else set()
    return {
        name: one for name, one in queues.items() if name not in counted and name in entry.get("only_queues", queues)
    }


def _queue(facts: Facts, entry: Entry, params: Entry) -> QueueReading:
    """A status filter says what counts as stuck. Without one, the selection also holds jobs that succeeded."""
    statuses = params["status"] if entry.get("source") != "queue" else None
    # Jobs of unknown outcome count as failed ones, unless they are counted already or were not asked about.
    unknown = (
        facts["unknown_outcome"] if not statuses or ("Failure" in statuses and "unknown_outcome" not in statuses) else 0
    )
    oldest = [facts["oldest" if statuses else "oldest_failed"], facts["oldest_unknown_outcome"] if unknown else None]
    left_out = {why: count for why, count in facts["excluded"].items() if why not in _NOT_IN_BACKLOG}
    queue = QueueReading(
        backlog=(facts["jobs" if statuses else "failed_jobs"] or 0) + unknown,
        oldest=min(filter(None, oldest), default=None),
        replayable=facts["replayable"],
        waiting=facts["active"],
        oldest_waiting=facts["oldest_active"],
        stalled=facts["stalled"],
        poison=facts["poison"],
        causes={**count_causes(facts, entry, params), **({NO_STATUS: unknown} if unknown else {})},
        failures=[
            Failure(one["cause"], one["count"], one["first"], one["last"]) for one in facts["causes"] if one["cause"]
        ],
        left_out={**left_out, **({"unknown_outcome": unknown} if unknown and statuses else {})},
        active=facts["active"],
        archived=facts["archived_total"],
    )
    queue.details = describe_causes(queue, facts, entry, params)
    return queue


def _add_dead_letters(reading: DatabaseReading, name: str, dead: QueueReading, may_be_named: bool) -> None:
    about = reading.dead_letters[name]
    if not about.mapped:
        dead.replayable, dead.left_out = 0, {"unmapped": dead.backlog} if dead.backlog else {}
        for detail in dead.details.values():
            if detail.selects is not None:
                detail.selects = {**detail.selects, **about.naming(name)} if about.serves and may_be_named else None
    about.replayable = dead.replayable
    archive = reading.queues.get(name)
    if archive:  # The entry lists it too, so its archive was judged like any other.
        dead.backlog += archive.backlog
        dead.replayable += archive.replayable
        dead.oldest = min(filter(None, (dead.oldest, archive.oldest)), default=None)
        dead.causes = dict(Counter(dead.causes) + Counter(archive.causes))
        dead.details = joined([dead.details, archive.details])
    reading.queues[name] = dead


def _add_problems(reading: DatabaseReading, problems: list[Facts]) -> None:
    """Any queue that was just drained has bloat until autovacuum's next round, so that closes no gate."""
    details = [problem["detail"] for problem in problems]
    reading.notes = [note for note in reading.notes if not any(detail in note for detail in details)]
    for problem in problems:
        (reading.notes if problem["kind"] == "bloat" else reading.faults).append(problem["detail"])
        if problem["kind"] != "missing_table":
            reading.repairs.append(Repair(problem["queue"], problem["kind"]))


def _params(entry: Entry) -> Entry:
    """For `pgmq_info`. Options that only a replay has are left for the replay to check."""
    options = {**database_options(), **info_options()}
    params = validated({"group_by": _BY_ACTOR, "runs": MOST_DECISIONS, **entry, "samples": 0}, options)
    params.update(timelines="group" if "group_by" in entry else "error", payloads=SHOW_PAYLOADS in entry)
    # Without a time-out, one silent server would stall the survey of the whole fleet for minutes.
    if "connect_timeout" not in connection_string(params) and "PGCONNECT_TIMEOUT" not in os.environ:
        params["connect_params"] = {**(params["connect_params"] or {}), "connect_timeout": _CONNECT_SECONDS}
    return params


def _address(params: Entry) -> str | None:
    from psycopg.conninfo import conninfo_to_dict

    parts = conninfo_to_dict(connection_string(params))
    server = ":".join(str(parts[name]) for name in ("host", "port") if parts.get(name))
    return "/".join(str(part) for part in (server or parts.get("service"), parts.get("dbname")) if part) or None
