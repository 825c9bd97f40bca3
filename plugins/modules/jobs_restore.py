#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: jobs_restore
short_description: Undo a flush of failed jobs, or discard its backup
version_added: 1.2.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.jobs
  - outage.recovery.queues.filters
  - outage.recovery.queues.pace
  - outage.recovery.queues.depth
  - outage.recovery.queues.restore
description:
  - Makes the jobs in the backup of M(outage.recovery.jobs_flush) failed jobs again. It runs none of them.
  - A job stays in the backup if its id is in use again, or if it would push another out of Sidekiq's dead set.
    The task then fails, after it has restored the others.
options:
  include_expired:
    description: In PostgreSQL, also restore jobs that are now old enough for their framework to delete them.
    type: bool
    default: false
seealso:
  - module: outage.recovery.jobs_flush
"""

EXAMPLES = r"""
- name: Undo a flush
  outage.recovery.jobs_restore:
    url: redis://cache/0
    run_id: incident-4711-flush

- name: Free the space of its backup instead
  outage.recovery.jobs_restore:
    url: redis://cache/0
    run_id: incident-4711-flush
    state: discarded
"""

RETURN = r"""
restored:
  description: Jobs put back.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
discarded:
  description: Jobs removed for good.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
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
from ..module_utils._jobs_options import JobsRestore
from ..module_utils._queues.operations import restore


def main() -> None:
    run_typed_module(partial(restore, connect), JobsRestore)


if __name__ == "__main__":
    main()
