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
  - outage.recovery.pgmq.source
  - outage.recovery.postgres
description:
  - Writes the latest attempt of each selected job, in the jobs' original order, as they all were at one instant.
    It selects as M(outage.recovery.pgmq_replay) does, and changes nothing in the database.
  - Each line is a JSON object with C(queue), C(msg_id), C(message), C(headers), C(read_ct), C(enqueued_at) and, from
    an archive, C(archived_at). Numbers keep every digit.
  - M(outage.recovery.pgmq_import) enqueues such a file.
options:
  dest:
    description:
      - The file, on the host that runs the task. Its directory must exist.
      - It gets mode 0600, and appears only when it is complete.
    type: path
    required: true
  force:
    description: Overwrite a O(dest) that has other content. Otherwise that is an error, since it may hold edits.
    type: bool
    default: false
  all_queues:
    description: Export from every queue. Give either this or O(queues).
    type: bool
    default: false
  include_in_flight:
    description: With O(source=queue), also write the messages that a worker holds, and those behind them in a FIFO
      group.
    type: bool
    default: false
  include_side_effects:
    description: Also write the jobs that would repeat a later step of their pipeline, or be cancelled unrun.
    type: bool
    default: false
  keep_order:
    description: With O(source=queue), leave out the messages behind one that a worker holds in the same FIFO group.
      Messages without C(x-pgmq-group) are one group.
    type: bool
    default: true
    version_added: 1.2.0
  limit:
    description: Write only the first this many jobs, and return C(stopped=limit).
    type: int
  deadline:
    description:
      - Stop after this many seconds, and return C(stopped=deadline). The file then holds the first jobs, as with
        O(limit). If there were none yet, O(dest) stays as it was.
    type: float
  rate:
    description: Read at most this many jobs a second. Until the export ends, VACUUM must keep the rows that
      are deleted meanwhile.
    type: float
notes:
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
    source: queue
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

from ..module_utils._pgmq.files.export import export
from ..module_utils._pgmq.module import run_pgmq_module
from ..module_utils._pgmq.options import NEVER_BLANK, selection_options, source_options


def main() -> None:
    options = {
        **selection_options(),
        **source_options(),
        "include_in_flight": {"type": "bool", "default": False},
        "include_side_effects": {"type": "bool", "default": False},
        "keep_order": {"type": "bool", "default": True},
        "dest": {"type": "path", "required": True},
        "force": {"type": "bool", "default": False},
        "all_queues": {"type": "bool", "default": False},
        "limit": {"type": "int"},
        "deadline": {"type": "float"},
        "rate": {"type": "float"},
    }
    run_pgmq_module(export, options, (*NEVER_BLANK, "source", "dest"))


if __name__ == "__main__":
    main()
