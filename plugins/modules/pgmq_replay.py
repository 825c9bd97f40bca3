#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pgmq_replay
short_description: Put failed PGMQ jobs back to work, from an archive or a dead-letter queue
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.pgmq
  - outage.recovery.pgmq.selecting
  - outage.recovery.pgmq.taking
  - outage.recovery.pgmq.plan
  - outage.recovery.pgmq.batches
  - outage.recovery.queues
  - outage.recovery.queues.all_queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.plan
  - outage.recovery.queues.pace
  - outage.recovery.queues.run
  - outage.recovery.queues.depth
  - outage.recovery.queues.replay
  - outage.recovery.postgres
description:
  - Enqueues the latest attempt of each selected job, and removes all of the job's archive rows in the same short
    transaction. A job is in exactly one place at every instant, and overlapping replays never enqueue it twice.
  - Leaves out a job that has a row on a queue, also when that row appears during the run.
  - The selection is fixed at the start, so what fails again during the run is not picked up by it.
  - Jobs go back in their original order, one queue after another. A message loses its C(status) header and keeps
    the others.
  - With O(source=queue) it takes live messages. With O(destination) they move there with no reads counted, which
    redrives dead letters or parks messages. Without, they become visible where they are. A message that a worker
    holds is left, and so are the later ones of its FIFO group.
  - It also moves the messages of O(dead_letters) to their work queues, and those of any dead-letter queue that has a
    cause of O(cause_ids). They go before the jobs of an archive.
  - On a partitioned queue it has pg_partman add partitions as needed, or fails with the reason. It never fills a
    default partition, and waits for workers where a retention by C(msg_id) would drop unread messages.
options:
  receipt:
    description: Return RV(receipt). That takes time, since it notes a fingerprint of each payload.
    type: bool
    default: false
    version_added: 1.1.0
notes:
  - A task with no filter is refused if an archive has no statuses, since it cannot tell what failed.
  - With O(run_id), O(limit) and O(rate) count across all tasks and hosts of the run, and can be raised.
  - O(deadline) also interrupts the selection and any wait for a lock, half a second after it has come. If the
    selection had not ended, nothing is replayed, and RV(found) and RV(remaining) are null.
  - A canary waits for its jobs' retries, and for O(delay) on top of O(canary_timeout).
  - A message that stays in place keeps its count of retries.
  - A consumer that moves a failure to a dead-letter queue must copy its headers, or the count of O(track) starts again.
  - Without O(run_id), a second task also replays what has failed again since the first.
  - Remoulade's enqueue middleware, such as tracing, metrics and a Redis state backend, does not run.
seealso:
  - module: outage.recovery.pgmq_info
  - module: outage.recovery.pgmq_flush
"""

EXAMPLES = r"""
- name: Replay the jobs that finally failed in the last two hours
  outage.recovery.pgmq_replay:
    dsn: postgresql://ops@db/app
    queues: [billing]
    status: [Failure]
    archived_after: 2h

- name: Try five first, then go gently, once however often the pipeline is retried
  outage.recovery.pgmq_replay:
    dsn: postgresql://ops@db/app
    queues: [billing]
    status: [Failure]
    run_id: incident-4711-billing
    reason: The payment provider was down
    canary: 5
    rate: 50
    max_queue_depth: 1000
    max_count: 20000

- name: Replay one tenant's jobs on a queue of their own, in ten minutes
  outage.recovery.pgmq_replay:
    dsn: postgresql://ops@db/app
    all_queues: true
    status: [Failure]
    match: {kwargs: {tenant: acme}}
    destination: slow_lane
    delay: 600

- name: Send the dead letters of one cause back, mended, unless that has been tried three times
  outage.recovery.pgmq_replay:
    dsn: postgresql://ops@db/app
    dead_letters: {jobs_dlq: jobs}
    error_path: error
    error_match: "*unknown region*"
    unwrap: payload
    patch: {region: eu-west-1}
    max_replays: 3
    run_id: incident-4712-region

- name: Replay one cause that the survey has shown, wherever its jobs are
  outage.recovery.pgmq_replay:
    dsn: postgresql://ops@db/app
    all_queues: true
    cause_ids: [f2cb87]

- name: Park the messages that workers keep failing on
  outage.recovery.pgmq_replay:
    dsn: postgresql://ops@db/app
    source: queue
    queues: [jobs]
    min_reads: 10
    destination: jobs_dlq
"""

RETURN = r"""
found:
  description: Jobs that this task selected. It is the sum of RV(replayed), RV(excluded) and RV(remaining).
  type: int
  returned: once the database is reached, also on failure
  sample: 12
replayed:
  description: Jobs that this task enqueued.
  type: int
  returned: once the database is reached, also on failure
  sample: 10
excluded:
  description:
    - Jobs left out, by reason. A reason with no jobs is absent.
    - C(on_queue) means that the job has, or got during the run, a row on a queue.
    - C(other_copy) means that a dead letter's job also waits on its queue, or is taken from another dead-letter queue.
    - C(side_effects), C(max_replays) and C(in_flight) are explained at O(include_side_effects), O(max_replays) and
      O(include_in_flight).
    - C(succeeded) and C(may_have_succeeded) are explained at O(include_successes), and C(behind_in_flight) at
      O(keep_order).
    - C(not_wrapped) means that there is nothing at the path O(unwrap).
    - C(no_origin) means that it is not known which queue a dead letter belongs to.
    - C(already_visible) means that a message which is to stay in place needs no change.
    - C(gone) means that something else, such as another host, took the job after it was selected.
  type: dict
  returned: once the database is reached, also on failure
  sample: {on_queue: 2}
remaining:
  description: Jobs still to be replayed. Null if O(deadline) came before they were counted.
  type: int
  returned: once the database is reached, also on failure
  sample: 0
run_replayed:
  description: Jobs that all tasks and hosts of this run have enqueued so far.
  type: int
  returned: once the database is reached, also on failure
  sample: 10
stopped:
  description: Null if nothing stopped the run, else V(limit), V(deadline), V(canary) or V(backlog).
  type: str
  returned: once the database is reached, also on failure
  sample: limit
canary:
  description: Null without a canary, else V(pending), V(passed), V(failed) or V(waived).
  type: str
  returned: once the database is reached, also on failure
  sample: passed
canary_detail:
  description: What the canary's verdict, or the lack of one, rests on. Null if it has not been looked at.
  type: str
  returned: once the database is reached, also on failure
  sample: all 5 canary jobs succeeded
  version_added: 1.1.0
backup:
  description:
    - Null, unless the run keeps the originals of O(patch) or O(header_patch).
      Then V(kept), V(restored) or V(discarded).
    - M(outage.recovery.pgmq_restore) puts them back or discards them.
  type: str
  returned: once the database is reached, also on failure
  sample: kept
  version_added: 1.1.0
receipt:
  description:
    - Which messages this task enqueued, for the role C(recover) to follow. Its content is private, and under 2 MB.
    - Null without O(receipt), or if nothing was enqueued.
  type: dict
  returned: once the database is reached, also on failure
  version_added: 1.1.0
run_id:
  description: The run's id, or null.
  type: str
  returned: once the database is reached, also on failure
  sample: incident-4711-billing
"""

from functools import partial

from ..module_utils._pgmq.driver import PgmqDriver
from ..module_utils._pgmq.options import PgmqReplay, run_pgmq_module
from ..module_utils._queues.operations import replay


def main() -> None:
    run_pgmq_module(partial(replay, PgmqDriver), PgmqReplay)


if __name__ == "__main__":
    main()
