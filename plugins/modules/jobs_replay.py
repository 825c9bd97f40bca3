#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: jobs_replay
short_description: Retry the failed jobs of Sidekiq, BullMQ, RQ, Oban and others, once each
version_added: 1.2.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.jobs
  - outage.recovery.queues
  - outage.recovery.queues.all_queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.plan
  - outage.recovery.queues.pace
  - outage.recovery.queues.run
  - outage.recovery.queues.depth
  - outage.recovery.queues.replay
description:
  - Does to each selected job what its framework's own retry does. A batch moves, and is counted in the run, in one
    atomic step, so a kill loses and repeats nothing.
  - It takes the jobs that had failed when the run started, so a job that fails again does not loop.
  - It needs O(queues) or O(all_queues). An option that a framework cannot honour is refused, with the reason.
options:
  reset_retries:
    description:
      - Give each job of Sidekiq, BullMQ or Dramatiq all of its retries again. Otherwise it gets the attempts that its
        framework's own retry gives it, which is usually one.
    default: false
  batch_size:
    default: 5000
  canary_settle:
    description: Seconds to keep watching a Sidekiq canary that has left its queue. A running job shows only after 10.
    type: float
    default: 12
  accept_eviction:
    description:
      - Use O(run_id) on a Redis server whose C(maxmemory-policy) can evict any key. If the run's record is evicted,
        its next task starts anew, without the run's count and canary.
    type: bool
    default: false
  include_superseded:
    description:
      - In PostgreSQL, also replay a job whose unique key a newer job has had, or whose copy has left pg-boss's
        dead-letter queue. Its work may have been done, or be out of date.
    type: bool
    default: false
seealso:
  - module: outage.recovery.jobs_info
  - module: outage.recovery.jobs_flush
"""

EXAMPLES = r"""
- name: Replay one cause, as jobs_info or the survey names it
  outage.recovery.jobs_replay:
    url: redis://cache/0
    all_queues: true
    cause_ids: [d3f9a2]

- name: Try five first, then go gently, once however often the pipeline is retried
  outage.recovery.jobs_replay:
    url: rediss://ops@cache/0
    login_password: "{{ vault_redis_password }}"
    queues: [mail]
    run_id: incident-4711
    canary: 5
    rate: 50
"""

RETURN = r"""
replayed:
  description: Jobs that this task replayed.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
run_replayed:
  description: Jobs that all tasks and hosts of this run have replayed so far.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
found:
  description: The jobs that this task moved, with RV(excluded) and RV(remaining).
  type: int
  returned: once the queues are known, also on failure
  sample: 12
excluded:
  description: Jobs that passed the filters and stay, by reason. A warning explains each reason.
  type: dict
  returned: once the queues are known, also on failure
  sample: {unreadable: 2}
remaining:
  description: Jobs still to do.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
stopped:
  description: Null if nothing stopped the task, else V(limit), V(deadline), V(canary) or V(backlog).
  type: str
  returned: once the queues are known, also on failure
  sample: limit
run_id:
  description: The run's id.
  type: str
  returned: once the queues are known, also on failure
  sample: incident-4711
canary:
  description: Null without a canary, else V(pending), V(passed), V(failed) or V(waived).
  type: str
  returned: once the queues are known, also on failure
  sample: passed
canary_detail:
  description: The reason for that verdict.
  type: str
  returned: once the queues are known, also on failure
  sample: all 5 canary jobs succeeded
backup:
  description: Always null. A replayed job is the job itself, and its framework keeps it if it fails again.
  type: str
  returned: once the queues are known, also on failure
receipt:
  description: What the playbooks need to follow the replayed jobs up, or null. Its content can change.
  type: dict
  returned: once the queues are known, also on failure
"""

from functools import partial

from ..module_utils._common.typed_options import run_typed_module
from ..module_utils._jobs_connect import connect
from ..module_utils._jobs_options import JobsReplay
from ..module_utils._queues.operations import replay


def main() -> None:
    run_typed_module(partial(replay, connect), JobsReplay)


if __name__ == "__main__":
    main()
