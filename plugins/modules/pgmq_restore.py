#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pgmq_restore
short_description: Undo a PGMQ flush, or discard its backup
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.pgmq
  - outage.recovery.pgmq.batches
  - outage.recovery.queues.filters
  - outage.recovery.queues.pace
  - outage.recovery.queues.depth
  - outage.recovery.queues.restore
  - outage.recovery.postgres
description:
  - Puts back the rows that M(outage.recovery.pgmq_flush) removed with a backup, with their ids, times, read counts
    and headers.
  - Rows move in short transactions that hold whole jobs. So the last job can pass O(limit).
  - The filters select a job if one of its rows passes them. The rest stays in the backup.
  - A row that would run a second time, or that retention would drop, stays in the backup and is counted in
    RV(excluded). Run the task again with the option that includes it, or discard the rest.
  - It also takes the originals that an import or the C(patch) of a replay kept. Their copies were sent, so they go
    back only with O(include_replayed). Those of a patch in place can only be discarded.
  - It ends that flush, so a retried pipeline does not remove the rows again.
options:
  include_replayed:
    description: Also restore the jobs that have been enqueued again since the backup was made. They can run twice.
    type: bool
    default: false
    version_added: 1.2.0
  include_in_flight:
    description: Also restore the jobs that a worker held during the flush. They run again, even if it finished them.
    type: bool
    default: false
    version_added: 1.2.0
  allow_expiry:
    description: Also restore the rows that are past their table's retention. pg_partman's next maintenance drops them.
    type: bool
    default: false
    version_added: 1.2.0
seealso:
  - module: outage.recovery.pgmq_flush
"""

EXAMPLES = r"""
- name: Undo a flush
  outage.recovery.pgmq_restore:
    dsn: postgresql://ops@db/app
    run_id: incident-4711-digests
    reason: The filter was too wide

- name: Free the space of its backup instead
  outage.recovery.pgmq_restore:
    dsn: postgresql://ops@db/app
    run_id: incident-4711-digests
    state: discarded
"""

RETURN = r"""
found:
  description: Messages of the backup that the filters select.
  type: int
  returned: once the database is reached, also on failure
  sample: 122
  version_added: 1.2.0
restored:
  description: Messages that this task put back.
  type: int
  returned: once the database is reached, also on failure
  sample: 120
discarded:
  description: Messages that this task deleted from the backup.
  type: int
  returned: once the database is reached, also on failure
  sample: 0
excluded:
  description:
    - Messages that stay in the backup, by reason. A reason with no messages is absent.
    - C(replayed), C(in_flight) and C(past_retention) are explained at O(include_replayed), O(include_in_flight) and
      O(allow_expiry).
  type: dict
  returned: once the database is reached, also on failure
  sample: {replayed: 2}
  version_added: 1.2.0
remaining:
  description: Selected messages that are still to go. Null if the task ended before they were counted.
  type: int
  returned: once the database is reached, also on failure
  sample: 0
stopped:
  description: Null if nothing stopped the task, else V(limit), V(deadline) or V(backlog).
  type: str
  returned: once the database is reached, also on failure
  sample: limit
  version_added: 1.2.0
run_id:
  description: The id of the run that made the backup.
  type: str
  returned: once the database is reached, also on failure
  sample: incident-4711-digests
"""

from functools import partial

from ..module_utils._pgmq.driver import PgmqDriver
from ..module_utils._pgmq.options import PgmqRestore, run_pgmq_module
from ..module_utils._queues.operations import restore


def main() -> None:
    run_pgmq_module(partial(restore, PgmqDriver), PgmqRestore)


if __name__ == "__main__":
    main()
