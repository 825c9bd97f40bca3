#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: jobs_info
short_description: Count the jobs of Sidekiq, BullMQ, RQ, Oban and others, and say why they failed
version_added: 1.2.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
  - outage.recovery.jobs
  - outage.recovery.queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.plan
  - outage.recovery.queues.info
description:
  - Finds the job frameworks on a Redis, Valkey or PostgreSQL server, counts their queues, and reads the failed jobs.
    It changes nothing, and never unpickles a job.
  - The options that plan a replay only decide which jobs count as C(replayable).
  - Celery on Redis keeps no failed message, so only its waiting messages are counted.
options:
  scan_limit:
    description: The most failed jobs to read for each queue. The others are counted all the same.
    type: int
    default: 10000
  stalled_after:
    description:
      - How long a job must have waited before its queue counts as C(stalled). Seconds, a span such as V(1h), or
        V(unlimited).
      - On Redis a queue is stalled if it is paused or has no live worker, and the default is V(0). Delayed jobs of RQ
        and Dramatiq that nothing enqueues get at least a minute. For Celery the time counts from when a worker last
        took a message that it still holds. In PostgreSQL the default is V(15m), or V(0) where the tables show that
        no worker is alive.
    type: raw
  include_superseded:
    description: As in M(outage.recovery.jobs_replay).
    type: bool
    default: false
seealso:
  - module: outage.recovery.jobs_replay
"""

EXAMPLES = r"""
- name: See what has failed, and why
  outage.recovery.jobs_info:
    url: redis://cache/0
    samples: 3

- name: Count one customer's failed Oban jobs
  outage.recovery.jobs_info:
    url: postgresql://ops@db/app
    framework: oban
    search: acme
"""

RETURN = r"""
failed_jobs:
  description: The failed jobs that pass the filters, and all that were not read.
  type: int
  returned: success
  sample: 10
queues:
  description:
    - By the name of each queue, what follows.
    - C(framework), and the numbers of jobs that are C(active) (ready), C(delayed) (also for an automatic retry),
      C(held) by workers, C(orphaned) by a dead worker, C(stalled) and C(dead). C(consumers) counts its live workers.
      What cannot be seen is null.
    - C(failed_jobs), of which a replay would take C(replayable) and leave C(excluded).
    - C(expires_at) is when the framework will delete the oldest failure.
    - C(examined), C(oldest_dead), C(groups), C(samples) and C(causes) describe the failures that were read. A cause has
      C(id), C(cause), C(count), C(first), C(last) and C(sample).
  type: dict
  returned: success
  sample: {mail: {framework: sidekiq, active: 0, delayed: 3, dead: 10, consumers: 2}}
problems:
  description: What needs attention. Each has C(queue), C(kind) and C(detail).
  type: list
  elements: dict
  returned: success
unknown:
  description: What could not be counted, such as a database in which no framework was found. Each closes the gate.
  type: list
  elements: str
  returned: success
unseen:
  description: What was not looked at, and why.
  type: list
  elements: str
  returned: success
backups:
  description: The run ids that have a backup.
  type: list
  elements: str
  returned: success
  sample: [incident-4711-flush]
"""

from functools import partial

from ..module_utils._common.typed_options import run_typed_module
from ..module_utils._jobs_connect import connect
from ..module_utils._jobs_options import JobsInfo
from ..module_utils._queues.operations import info


def main() -> None:
    run_typed_module(partial(info, connect), JobsInfo)


if __name__ == "__main__":
    main()
