"""Why a job that passes the filters stays where it is, and what to do about it."""

from __future__ import annotations

import time
from collections.abc import Mapping

from ..messages import json_text
from ..messages.message import keys_of
from ..options import PlanOptions
from .changes import unwrapped
from .job import Job

_SECONDS_TO_REACH_A_WORKER = 60
# Each completes the sentence "Such jobs stay because ...".
REASONS = {
    "expired": "their worker would discard them as too old. `refresh_timestamp: true` renews and replays them",
    "unreadable": "they are damaged, or a part of them is gone. Export them to look at them, or flush them",
    "wrong_type": "a key of their queue has another type than their framework gives it. Rename or delete that key",
    "unknown_layout": "their framework's version or layout is not one that is known. Use its own tools",
    "queued_again": "a job with their id has been enqueued since. A flush removes only the old entry",
    "other_copy": (
        "their job also waits on its queue, or is taken from another dead-letter queue. Flush them once it has run, "
        "or pass `per: row` to run it again"
    ),
    "waits_for_children": "their child jobs have not all succeeded. Replay those, and run again once they have",
    "parent_waits": "a parent job waits for them. Replay them, or remove the whole flow with the framework's tools",
    "dependants_wait": "other jobs depend on them. Replay them, or first cancel those jobs with RQ's own tools",
    "id_in_use": "another job has their id now. Restore them once that is gone, or discard them",
    "incomplete": "a part of their backup was deleted or evicted. They can only be discarded",
    "dead_set_full": "their framework keeps only so many failed jobs. Replay or flush some, and restore again",
    "max_replays": "they have been replayed max_replays times. Mend or flush them",
    "side_effects": "a replay would repeat or cancel other work. `include_side_effects: true` replays them",
    "succeeded": (
        "they have succeeded. To run them again, name them by `status` or by id, or pass `include_successes: true`"
    ),
    "may_have_succeeded": (
        "no `status` header says that they failed. Name them by id, or in an archive by any filter, "
        "or pass `include_successes: true`"
    ),
    "unknown_outcome": "they were archived with no status, as after a bad deployment, and are replayed only when asked",
    "in_flight": "a worker has or had them, and may finish them. `include_in_flight: true` replays or restores them",
    "behind_in_flight": (
        "an earlier message of their FIFO group is in flight, and messages without x-pgmq-group are one group. "
        "Run again later, or pass `keep_order: false` if the order does not matter"
    ),
    "replayed": "their jobs have been sent again since, and would run twice. `include_replayed: true` restores them",
    "past_retention": (
        "they are past their table's retention, so pg_partman's next maintenance would drop them. Raise the retention "
        "in part_config and restore again, or pass `allow_expiry: true`"
    ),
    "not_wrapped": "there is no payload in their wrapper, or at the path `unwrap`",
    "not_patchable": "their payload is not a JSON object that `patch` fits",
    "needs_application": "only the application's own retry command can replay them safely",
    "twin_waiting": "another job has their unique key, and is waiting or running. Flush them if it does their work",
    "superseded": "a newer job seems to have replaced them, or they were given up. `include_superseded: true` "
    "replays them",
    "dead_letter_taken": "their copy has left the dead-letter queue, so it may have run. `include_superseded: true` "
    "replays them",
    "redriven": "their dead letter has been redriven as a new job, so they would run twice. Flush them",
    "aborted": "the application has asked for them to be aborted. Flush them",
    "locked": "another session has locked their rows. Run the task again",
    "refused": "a constraint or a trigger of their table refuses the change",
    "key_in_use": "another job has their id or unique key now. Restore them once that is gone, or discard them",
    "no_table": "their job table is gone. Run the framework's migrations",
    "would_be_pruned": "their framework would delete them at once. Stop its pruning, and pass `include_expired: true`",
    "other_queue": "they failed in a queue that was not named. Add it to `queues` or `dead_letters`",
    "further_copy": (
        "the bindings send each such failure to another dead-letter queue too, from which it is replayed. If that "
        "queue did get them, flush these. If it was bound later or has lost them, name only their own queue"
    ),
    "no_origin": "nothing says in which queue they failed. Give a `destination`",
    "no_queue": "their queue does not exist. Start its workers, which declare it",
    "queue_down": "their queue is not available. Start its node",
    "queue_full": "their queue is full. Start its workers, or raise its length limit",
    "too_large": "their headers would be larger than the broker allows",
    "no_rights": "this login may not publish them to their queue with their routing key. See docs/rabbitmq.md#rights",
    "user_id": "they carry another user's user_id. Use that login, or one with the tag `impersonator`",
    "not_a_backup": "they are in a backup's queue, and outage.recovery did not put them there",
    "unmapped": "their dead-letter queue was not named, and they may have been parked there on purpose",
    "held_in_queue": "their quorum queue holds them until its dead-letter exchange has a queue with room for them",
}


def explain(excluded: Mapping[str, int]) -> list[str]:
    return [
        f"{count} {'was' if count == 1 else 'were'} left out. Such jobs stay because {REASONS[reason]}."
        for reason, count in excluded.items()
        if count and reason in REASONS
    ]


class Exclusions:
    def __init__(self, options: PlanOptions) -> None:
        self._options = options
        self._unwrap = keys_of(options.unwrap, "unwrap") if options.unwrap else None
        self._patch = None if options.patch is None else json_text.from_option(options.patch, "patch")

    def reason(self, job: Job) -> str | None:
        options = self._options
        if job.framework.needs_application:
            return "needs_application"
        if options.max_replays is not None and job.replays >= options.max_replays:
            return "max_replays"
        if self._unwrap:
            inner = unwrapped(job, self._unwrap)
            if inner is None:
                return "not_wrapped"
            job = inner
        if job.is_damaged:
            return "not_wrapped"
        if not options.include_side_effects and job.has_side_effects:
            return "side_effects"
        expires = None if options.refresh_timestamp else job.expires_at
        if expires is not None and expires < time.time() + _SECONDS_TO_REACH_A_WORKER:
            return "expired"
        return None if self._fits_patch(job) else "not_patchable"

    def _fits_patch(self, job: Job) -> bool:
        if self._patch is None:
            return True
        if not isinstance(job.payload, dict):
            return False
        is_list = isinstance(job.message.payload, list)
        return not is_list or (self._patch.keys() <= job.payload.keys() and None not in self._patch.values())
