"""The dead letters whose job has a copy elsewhere, so that a redrive would run it twice.

A job is known by its id and its content. Where the replay changes the content, its attempts are known by the id alone.
"""

from __future__ import annotations

from ..._postgres.connection import Database
from ..._queues.messages.message import keys_of
from ..server.queues import Queue
from ..server.scans import any_rare_row, union
from .jobs import key_of
from .remoulade import CONTENT, IS_JOB, JOB, job_in
from .scope import Scope
from .statuses import has_failed, has_succeeded

_JOB = f"{key_of(JOB)} AS key, jsonb_hash_extended({CONTENT}, 0) AS content"
_HAS_A_LETTER = f"{key_of(JOB)} IN (SELECT key FROM letter)"


class Copies:
    def __init__(self, scope: Scope, destination: Queue, include_successes: bool) -> None:
        self._scope, self._destination, self._include_successes = scope, destination, include_successes
        # In the order in which a replay takes them.
        self._wrappers = {**scope.taken_before, **dict.fromkeys(scope.queues, scope.unwrap)}
        self.parameters = {
            f"wrapper_{queue.number}": list(keys_of(wrapper, "unwrap"))
            for queue, wrapper in self._wrappers.items()
            if wrapper
        }

    def are_possible(self, database: Database) -> bool:
        has_id = {queue.live: f"{job_in(self._payload(queue))} IS NOT NULL" for queue in self._scope.queues}
        return any_rare_row(database, has_id, has_id.__getitem__, self.parameters)

    def sql(self, changes_content: bool) -> str:
        """The `queue` and `msg_id` of such dead letters, and a `copy_reason` that may be null."""
        letters = union(
            f"""SELECT {queue.number} AS queue, {turn} AS turn, msg_id, enqueued_at, passes, {_JOB} FROM (
                SELECT msg_id, enqueued_at, {self._scope.matches(queue.live)} AS passes,
                    {self._payload(queue)} AS message
                FROM {queue.live.sql}
            ) unwrapped WHERE {IS_JOB}"""
            for turn, queue in enumerate(self._wrappers)
        )
        live, same = self._destination.live, "key" if changes_content else "key, content"
        attempts = [f"SELECT {_JOB}, 'infinity'::timestamptz, 'other_copy' FROM {live.sql} WHERE {_HAS_A_LETTER}"]
        attempts += [
            f"""SELECT {_JOB}, enqueued_at, CASE WHEN {has_succeeded(archive)} THEN 'succeeded'
                WHEN {has_failed(archive)} THEN NULL ELSE 'may_have_succeeded' END
            FROM {archive.sql} WHERE enqueued_at > (SELECT min(enqueued_at) FROM letter) AND {_HAS_A_LETTER}"""
            for archive in (() if self._include_successes else self._destination.archives)
        ]
        return f"""
            WITH letter AS MATERIALIZED ({letters}),
            latest AS (
                SELECT DISTINCT ON ({same}) {same}, sent_at, outcome
                FROM ({union(attempts)}) attempt (key, content, sent_at, outcome) ORDER BY {same}, sent_at DESC
            )
            SELECT queue, msg_id, CASE
                WHEN sent_at > max(enqueued_at) OVER job AND outcome IS NOT NULL THEN outcome
                WHEN turn > min(turn) FILTER (WHERE passes) OVER job THEN 'other_copy' END AS copy_reason
            FROM letter LEFT JOIN latest USING ({same}) WINDOW job AS (PARTITION BY key, content)"""

    def _payload(self, queue: Queue) -> str:
        return f"(message #> %(wrapper_{queue.number})s::text[])" if self._wrappers[queue] else "message"
