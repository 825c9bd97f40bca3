#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: jobs_flush
short_description: Remove the failed jobs of Sidekiq, BullMQ, RQ, Oban and others, with a backup
version_added: 1.2.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.jobs
  - outage.recovery.queues
  - outage.recovery.queues.all_queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.pace
  - outage.recovery.queues.run
description:
  - Removes the selected failed jobs. Jobs that wait or run are never removed.
  - It needs O(queues) or O(all_queues).
options:
  target:
    description: What to flush. Only failed jobs can be.
    type: str
    choices: [dead-only]
    default: dead-only
  backup:
    description:
      - Keep the jobs on the same server, under the run's id, until M(outage.recovery.jobs_restore) puts them back or
        discards them. So the flush frees no space.
    type: bool
    default: true
  accept_eviction:
    description: Keep the backup and the run's record on a Redis server whose C(maxmemory-policy) could evict them.
    type: bool
    default: false
seealso:
  - module: outage.recovery.jobs_restore
"""

EXAMPLES = r"""
- name: Flush one queue's failed jobs, so that it can be undone
  outage.recovery.jobs_flush:
    url: redis://cache/0
    queues: [mail]
    run_id: incident-4711-flush
    max_count: 5000
"""

RETURN = r"""
flushed_dead:
  description: Failed jobs that this task removed.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
flushed_active:
  description: Always 0.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
backup:
  description: V(kept) if this run has a backup, else null.
  type: str
  returned: once the queues are known, also on failure
  sample: kept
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
  description: Null if nothing stopped the task, else V(limit) or V(deadline).
  type: str
  returned: once the queues are known, also on failure
  sample: limit
run_id:
  description: The run's id.
  type: str
  returned: once the queues are known, also on failure
  sample: incident-4711
"""

from functools import partial

from ..module_utils._common.typed_options import run_typed_module
from ..module_utils._jobs_connect import connect
from ..module_utils._jobs_options import JobsFlush
from ..module_utils._queues.operations import flush


def main() -> None:
    run_typed_module(partial(flush, connect), JobsFlush)


if __name__ == "__main__":
    main()
