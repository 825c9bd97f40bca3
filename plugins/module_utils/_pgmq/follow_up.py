"""What became of the jobs that a replay put back. The canary and `recover` both ask here.

A Remoulade job is followed through its retries, and its last status decides. Any other message was consumed
when it has left the queue, unless it has come back as a dead letter, something shows that no worker took it, or the
queue's workers write statuses.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from .._common.text import some
from .._postgres.connection import Database
from .._queues.runs.follow_up import RETRYING, Fates
from .jobs.jobs import LATEST_FIRST, prepare_for_scan
from .jobs.remoulade import JOB, RETRIES
from .jobs.statuses import has_status
from .server.dead_letters import find_dead_letters
from .server.queues import Catalog, Queue
from .server.scans import any_row
from .storage.receipt import Receipt, Trail, fingerprint
from .storage.schema import may_read

_WHY_UNKNOWN = (
    "were removed, or archived with no `status` header. Remoulade writes it only with its PostgreSQL state backend, "
    "and only for an actor that the worker knows"
)
_FATES = {
    "waiting": "waiting",
    "retrying": RETRYING,
    "status Success": "succeeded",
    "vanished": "unknown",
    "removed": "unknown",
}
# archived_at, and a dead letter's enqueued_at, are when the worker's transaction began.
_NOT_LONG_BEFORE = "%(since)s - interval '1 hour'"
_COLUMNS = f"msg_id, {JOB} AS job, {fingerprint('message')} AS fingerprint, enqueued_at, {RETRIES} AS retries"
_FLUSHED = f"""
    UNION ALL SELECT {_COLUMNS}, NULL, 'removed' FROM outage_recovery.backups
    WHERE run_id IN (SELECT run_id FROM outage_recovery.runs WHERE kind = 'flush' AND cutoff >= %(since)s)
        AND queue = %(queue)s AND archived_at IS NULL AND msg_id BETWEEN %(low)s AND %(high)s"""


def follow_up(database: Database, receipt: Receipt) -> Fates:
    fates: Counter[str] = Counter()
    failures = []
    with database.transaction(snapshot=True):
        catalog = Catalog(database)
        prepare_for_scan(database)
        for name in receipt.trails:
            failures += _add_fates(fates, database, catalog, receipt, name)
    replayed = receipt.unlisted + sum(trail.remoulade + trail.plain for trail in receipt.trails.values())
    return Fates.of(replayed, fates, _WHY_UNKNOWN, some(failures, 5) if failures else "")


def _add_fates(fates: Counter[str], database: Database, catalog: Catalog, receipt: Receipt, name: str) -> list[str]:
    """Of what went to one queue. It counts those whose fate is known, and returns a few failures in words."""
    target, trail, failures = catalog.find(name), receipt.trails[name], []
    found = [one["queue"] for one in find_dead_letters(catalog, [target], {})]
    dead = [each for each in _existing(catalog, [*receipt.dead_letters, *found]) if each != target]
    related = _existing(catalog, [name, *receipt.related]) if trail.remoulade else [target]
    writes_statuses = any(any_row(database, table, has_status(table)) for table in target.archives)
    # These start as all plain messages, and end as those that left no row with an answer.
    plain, fingerprints = trail.plain, Counter(trail.fingerprints)
    states = _states(target, related, dead, trail, receipt, bool(may_read(database, "runs", "backups")))
    for state, is_job, count, labels, seen in database.rows(*states):
        if not is_job:
            if state in ("no status", "vanished"):
                continue
            plain -= count
            fingerprints -= Counter(seen)
        if state in _FATES:
            fates[_FATES[state]] += count
        elif state != "no status" or writes_statuses:  # Where other jobs get one, its worker did not know the actor.
            fates["failed_again"] += count
            failures += [f"{'' if is_job else f'{name}/'}{one}: {state.removeprefix('status ')}" for one in labels]
    returned = 0
    if plain > 0 and dead:
        recognised, others = _new_dead_letters(database, dead, fingerprints, receipt)
        # One that is not recognised may be among those that the receipt has no fingerprint of.
        returned = min(plain, recognised + min(others, trail.plain - len(trail.fingerprints)))
    if returned:
        failures.append(f"{returned} came back to {' or '.join(queue.name for queue in dead)}")
    fates["failed_again"] += returned
    if plain > returned and not writes_statuses and not receipt.was_purged(database, target):
        fates["consumed"] += plain - returned
    return failures


def _existing(catalog: Catalog, names: Iterable[str]) -> list[Queue]:
    wanted = {name.lower() for name in names}
    return [queue for queue in catalog.queues if queue.name.lower() in wanted]


def _states(
    target: Queue, related: list[Queue], dead: list[Queue], trail: Trail, receipt: Receipt, flushes: bool
) -> tuple[str, dict[str, object]]:
    """For each state and kind of message: how many, a few ids, and the fingerprints of the plain ones."""
    attempts = " UNION ALL ".join(
        _rows(queue, "enqueued_at >= %(since)s", "'dead letter'" if queue in dead else "'retrying'")
        for queue in related
    )
    # A released message keeps its old reads, so those say nothing of it.
    live_state = """CASE WHEN read_ct = 0 THEN 'waiting'
        WHEN enqueued_at >= %(since)s AND (read_ct > 1 OR vt <= now()) THEN 'retrying' ELSE 'waiting' END"""
    stored = _rows(target, "msg_id BETWEEN %(low)s AND %(high)s", live_state) + (_FLUSHED if flushes else "")
    statement = f"""
        WITH sent AS (
            SELECT generate_series(low, high) AS msg_id, stamp
            FROM unnest(%(lows)s::bigint[], %(highs)s::bigint[], %(stamps)s::timestamptz[]) span (low, high, stamp)
        ),
        found AS (
            SELECT msg_id, job, fingerprint, state
            FROM ({stored}) stored JOIN sent USING (msg_id)
            WHERE stamp IS NULL OR stamp = enqueued_at
        ),
        replayed AS MATERIALIZED (
            SELECT msg_id, coalesce(job, known_job) AS job, fingerprint, coalesce(state, 'vanished') AS state
            FROM found FULL JOIN unnest(%(known_ids)s::bigint[], %(known_jobs)s::text[]) known (msg_id, known_job)
                USING (msg_id)
        ),
        latest AS (
            SELECT DISTINCT ON (job) job, state FROM ({attempts}) attempt
            WHERE {bool(trail.remoulade)} AND job IN (SELECT job FROM replayed)
            ORDER BY job, archived_at IS NOT NULL, {LATEST_FIRST}
        )
        SELECT CASE WHEN replayed.state IN ('waiting', 'retrying') THEN replayed.state
                ELSE coalesce(latest.state, replayed.state) END,
            job IS NOT NULL, count(*), (array_agg(left(coalesce(job, msg_id::text), 200) ORDER BY msg_id))[1:5],
            json_agg(fingerprint) FILTER (WHERE job IS NULL)
        FROM replayed LEFT JOIN latest USING (job) GROUP BY 1, 2 ORDER BY 1, 2"""
    lows, highs, stamps = map(list, zip(*trail.spans))
    spans = {"lows": lows, "highs": highs, "stamps": stamps, "low": min(lows), "high": max(highs)}
    known = {"known_ids": list(trail.jobs), "known_jobs": list(trail.jobs.values())}
    return statement, {**spans, **known, "since": receipt.since, "queue": target.name}


def _rows(queue: Queue, condition: str, live_state: str) -> str:
    no_status = f"CASE WHEN read_ct = 0 AND {JOB} IS NULL THEN 'removed' ELSE 'no status' END"
    return f"""
        SELECT {_COLUMNS}, NULL::timestamptz AS archived_at, {live_state} AS state
        FROM {queue.live.sql} WHERE {condition}
        UNION ALL
        SELECT {_COLUMNS}, archived_at,
            coalesce('status ' || left({queue.archive.status}, 50), {no_status})
        FROM {queue.archive.sql} WHERE {condition} AND archived_at >= {_NOT_LONG_BEFORE}"""


def _new_dead_letters(database: Database, dead: list[Queue], ours: Counter[int], receipt: Receipt) -> tuple[int, int]:
    """How many hold one of our payloads (as it is, inside a wrapper, or with one key added), and how many do not."""
    # Sending sets vt by the clock, so it tells of a worker whose transaction began before the replay.
    new = f"enqueued_at >= {_NOT_LONG_BEFORE} AND (enqueued_at >= %(since)s OR read_ct = 0 AND vt >= %(since)s)"
    letters = " UNION ALL ".join(
        f"""SELECT message FROM {queue.live.sql} WHERE {new} UNION ALL
        SELECT message FROM {queue.archive.sql} WHERE {new} AND archived_at >= {_NOT_LONG_BEFORE}"""
        for queue in dead
    )
    statement = f"""
        SELECT ARRAY(
            SELECT {fingerprint("part")} FROM (
                SELECT message #> %(unwrap)s::text[] WHERE message #> %(unwrap)s::text[] IS NOT NULL
                UNION ALL SELECT message
                UNION ALL SELECT jsonb_path_query(message, 'strict $.**{{1 to 3}} ? (@.type() != "number")')
                UNION ALL SELECT message - jsonb_object_keys(message) WHERE jsonb_typeof(message) = 'object'
            ) parts (part)
        ) FROM ({letters}) letter"""
    recognised = others = 0
    with database.stream(statement, {"since": receipt.since, "unwrap": receipt.unwrap}) as rows:
        for (candidates,) in rows:
            match = next((each for each in candidates if ours[each] > 0), None)
            if match is None:
                others += 1
            else:
                ours[match] -= 1
                recognised += 1
    return recognised, others
