#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pgmq_import
short_description: Enqueue the messages of a file on PGMQ queues, once
version_added: 1.1.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.queues.pace
  - outage.recovery.queues.depth
  - outage.recovery.postgres
description:
  - Enqueues a file that M(outage.recovery.pgmq_export) wrote, edited or not, in the file's order.
  - The whole file is checked first. A bad line is named, and then nothing is sent.
  - As in a replay, an archived or Remoulade message loses its C(status) header, and the C(queue_name) of a Remoulade
    message is set to the queue that it goes to.
options:
  src:
    description:
      - The file, in UTF-8, on the host that runs the task.
      - It holds JSON objects with C(message), and optionally C(queue) and C(headers). They may be one to a line,
        pretty-printed, or in an array. One object can have up to 64 million characters.
    type: path
    required: true
  run_id:
    description:
      - Names this import, and records in the schema C(outage_recovery) how far it has got.
      - The same id from a retried pipeline or from many hosts sends each line once. With other content, or another
        O(queue) or O(originals), it is an error.
    type: str
    required: true
  queue:
    description: Enqueue everything here. The default is the C(queue) of each line.
    type: str
  originals:
    description:
      - What becomes of the rows that the lines were exported from.
      - Left out, a line that names its original replaces it, and any other line is sent as a new message. With
        V(replace), each line must name one.
    type: str
    choices:
      keep: They are neither looked at nor touched. Each can still run, or be replayed.
      replace: Each moves into the run's backup, in the transaction that enqueues its line. A line whose original
        cannot be taken is not sent, and is counted in RV(excluded). M(outage.recovery.pgmq_restore) puts the
        originals back, or discards them.
  related_queues:
    description: Unless O(originals=keep), narrows the search for a job's other attempts, as in
      M(outage.recovery.pgmq_replay).
    type: list
    elements: str
  include_successes:
    description: Also send a line whose original is archived with the status V(Success). That job runs a second time.
    type: bool
    default: false
    version_added: 1.2.0
  keep_order:
    description: Do not send a line whose original is behind that of an earlier line which a worker holds, in the same
      FIFO group. Messages without C(x-pgmq-group) are one group.
    type: bool
    default: true
    version_added: 1.2.0
  delay:
    description: Seconds until workers can see an imported message.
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
  batch_size:
    description: The most messages in one transaction. Large messages make smaller batches by themselves.
    type: int
    default: 2000
notes:
  - On a queue that is partitioned by C(msg_id), it waits for workers so that retention drops no unread message.
  - O(limit) counts across all tasks and hosts of the run, and can be raised. O(rate) holds for each task.
seealso:
  - module: outage.recovery.pgmq_export
  - module: outage.recovery.pgmq_restore
"""

EXAMPLES = r"""
- name: Send the corrected dead letters to the work queue, in place of their originals
  outage.recovery.pgmq_import:
    dsn: postgresql://ops@db/app
    src: /var/tmp/fixed.jsonl
    queue: jobs
    run_id: incident-4711-fixed

- name: Copy messages into another database, gently
  outage.recovery.pgmq_import:
    dsn: postgresql://ops@staging/app
    src: /var/tmp/failed.jsonl
    originals: keep
    run_id: reproduce-4711
    rate: 50
"""

RETURN = r"""
found:
  description: Messages in the file. It is 0 if the file has a bad line.
  type: int
  returned: once the database is reached, also on failure
  sample: 12
imported:
  description: Messages that this task enqueued.
  type: int
  returned: once the database is reached, also on failure
  sample: 10
excluded:
  description:
    - Messages that this task did not send because their originals cannot be replaced, by reason.
      A warning names their lines.
    - C(gone) means that the original was replayed, consumed or flushed since the export.
    - C(in_flight) means that a worker holds it, and C(behind_in_flight) is explained at O(keep_order).
    - C(newer_attempt) means that its Remoulade job has a later attempt, or a row on a queue.
    - C(succeeded) is explained at O(include_successes).
    - C(id_changed) means that the C(message_id) of a job with earlier attempts was edited.
  type: dict
  returned: once the database is reached, also on failure
  sample: {gone: 2}
remaining:
  description: Messages that the run has not come to yet. Null if O(deadline) came while the file was checked.
  type: int
  returned: once the database is reached, also on failure
  sample: 0
run_imported:
  description: Messages that all tasks and hosts of this run have enqueued so far.
  type: int
  returned: once the database is reached, also on failure
  sample: 10
stopped:
  description: Null if nothing stopped the run, else V(limit), V(deadline) or V(backlog).
  type: str
  returned: once the database is reached, also on failure
  sample: limit
run_id:
  description: The run's id.
  type: str
  returned: once the database is reached, also on failure
  sample: incident-4711-fixed
"""

from ..module_utils._pgmq.files.importing import import_file
from ..module_utils._pgmq.options import PgmqImport, run_pgmq_module


def main() -> None:
    run_pgmq_module(import_file, PgmqImport)


if __name__ == "__main__":
    main()
