#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pgmq_replay
short_description: Put archived PGMQ jobs back on their queue, once each
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.pgmq
  - outage.recovery.pgmq.run
  - outage.recovery.pgmq.audit
  - outage.recovery.postgres
description:
  - Enqueues the latest attempt of each selected job, and removes all of the job's archive rows in the same short
    transaction. A job is in exactly one place at every instant, and overlapping replays never enqueue it twice.
  - Leaves out a job that has a row on a queue, also when that row appears during the run.
  - The selection is fixed at the start, so what fails again during the run is not picked up by it.
  - Jobs go back in their original order, one queue after another. A message loses its C(status) header and keeps
    the others.
  - On a partitioned queue it has pg_partman add partitions as needed, or fails with the reason. It never fills a
    default partition.
options:
  destination:
    description:
      - Enqueue here. The default is the queue of each job's latest attempt.
      - The C(queue_name) of a Remoulade message is set to match, since workers write its status to that queue.
    type: str
  delay:
    description: Seconds until workers can see a replayed message.
    type: float
    default: 0
  reset_retries:
    description: Set C(options.retries) of a Remoulade message to 0. Otherwise a job that used them up gets none.
    type: bool
    default: true
  refresh_timestamp:
    description: Set C(message_timestamp) of a Remoulade message to now, so that C(AgeLimit) does not drop it.
    type: bool
    default: false
  max_queue_depth:
    description: Never bring the queue above this many messages, and wait for workers to make room.
    type: int
  backlog_timeout:
    description: Stop with C(stopped=backlog) when the queue has stayed at O(max_queue_depth) for this many seconds.
    type: float
    default: 30
  canary:
    description:
      - Replay this many jobs, wait until workers have finished them and their retries, and go on only if all
        succeeded. Otherwise the task fails with C(stopped=canary).
      - With O(run_id) the verdict belongs to the run. Neither a retry nor another host gets past a failed canary
        until someone passes V(0). One that could not be judged is judged again, on the same jobs.
    type: int
  canary_timeout:
    description: Seconds to wait for the canary, on top of O(delay).
    type: float
    default: 300
notes:
  - Without O(status), jobs that succeeded are replayed too, with a warning.
  - With O(run_id), O(limit) and O(rate) count across all tasks and hosts of the run, and can be raised.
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
"""

RETURN = r"""
found:
  description: Jobs that this task selected. It is the sum of RV(replayed), RV(excluded) and RV(remaining).
  type: int
  returned: once the queues are known, also on failure
  sample: 12
replayed:
  description: Jobs that this task enqueued.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
excluded:
  description:
    - Jobs left out, by reason. A reason with no jobs is absent.
    - C(on_queue) means that the job has, or got during the run, a row on a queue.
    - C(gone) means that something else, such as another host, took the job after it was selected.
  type: dict
  returned: once the queues are known, also on failure
  sample: {on_queue: 2}
remaining:
  description: Jobs still to be replayed.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
run_replayed:
  description: Jobs that all tasks and hosts of this run have enqueued so far.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
stopped:
  description: Null if nothing stopped the run, else V(limit), V(deadline), V(canary) or V(backlog).
  type: str
  returned: once the queues are known, also on failure
  sample: limit
canary:
  description: Null without a canary, else V(pending), V(passed), V(failed) or V(waived).
  type: str
  returned: once the queues are known, also on failure
  sample: passed
run_id:
  description: The run's id, or null.
  type: str
  returned: once the queues are known, also on failure
  sample: incident-4711-billing
"""

from ..module_utils._pgmq.module import run_pgmq_module
from ..module_utils._pgmq.options import NEVER_BLANK, PLAN_NEVER_BLANK, replay_options
from ..module_utils._pgmq.replay import replay


def main() -> None:
    run_pgmq_module(replay, replay_options(), (*NEVER_BLANK, *PLAN_NEVER_BLANK, "run_id"))


if __name__ == "__main__":
    main()
