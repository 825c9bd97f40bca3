#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pgmq_export
short_description: Write PGMQ jobs to a file, to read or edit them
version_added: 1.1.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.pgmq
  - outage.recovery.pgmq.selecting
  - outage.recovery.pgmq.taking
  - outage.recovery.queues
  - outage.recovery.queues.all_queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.export
  - outage.recovery.postgres
description:
  - Writes the latest attempt of each selected job, in the jobs' original order, as they all were at one instant.
    It selects as M(outage.recovery.pgmq_replay) does, and changes nothing in the database.
  - After the archives come the messages of each dead-letter queue that is in O(queues) or O(dead_letters), or that has
    a cause of O(cause_ids).
  - Each line is a JSON object with C(queue), C(msg_id), C(message), C(headers), C(read_ct), C(enqueued_at) and, from
    an archive, C(archived_at). Numbers keep every digit.
  - M(outage.recovery.pgmq_import) enqueues such a file.
notes:
  - Until an export with O(rate) ends, VACUUM must keep the rows that are deleted meanwhile.
  - An export that is killed leaves O(dest) as it was. The next one starts anew, and removes the unfinished file
    C(.<name>.writing).
seealso:
  - module: outage.recovery.pgmq_import
"""

EXAMPLES = r"""
- name: Write one tenant's failed jobs to a file on the controller
  outage.recovery.pgmq_export:
    dsn: postgresql://ops@db/app
    queues: [billing]
    status: [Failure]
    match: {kwargs: {tenant: acme}}
    dest: /var/tmp/failed.jsonl
  delegate_to: localhost

- name: Write the dead letters of one cause
  outage.recovery.pgmq_export:
    dsn: postgresql://ops@db/app
    queues: [jobs_dlq]
    error_match: "KeyError*"
    dest: /var/tmp/dead.jsonl
"""

RETURN = r"""
exported:
  description: Lines in the file, one for each job.
  type: int
  returned: success
  sample: 10
excluded:
  description:
    - Jobs left out, by reason. A reason with no jobs is absent.
    - The reasons are C(on_queue), C(side_effects), C(in_flight) and C(behind_in_flight), as for
      M(outage.recovery.pgmq_replay).
  type: dict
  returned: success
  sample: {on_queue: 2}
remaining:
  description: Jobs left out because of O(limit). Null after O(deadline), since they were not counted.
  type: int
  returned: success
  sample: 0
stopped:
  description: V(limit), V(deadline), or null if all jobs were written.
  type: str
  returned: success
  sample: limit
dest:
  description: The file's absolute path.
  type: str
  returned: success
  sample: /var/tmp/failed.jsonl
"""

from functools import partial

from ..module_utils._pgmq.driver import PgmqDriver
from ..module_utils._pgmq.options import PgmqExport, run_pgmq_module
from ..module_utils._queues.operations import export


def main() -> None:
    run_pgmq_module(partial(export, PgmqDriver), PgmqExport)


if __name__ == "__main__":
    main()
