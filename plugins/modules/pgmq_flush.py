#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pgmq_flush
short_description: Remove messages from PGMQ queues and archives, with a backup if you want one
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.pgmq
  - outage.recovery.pgmq.selecting
  - outage.recovery.pgmq.batches
  - outage.recovery.queues
  - outage.recovery.queues.all_queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.pace
  - outage.recovery.queues.run
  - outage.recovery.postgres
description:
  - Deletes rows in short transactions. It never truncates a table or drops a partition, so producers keep working.
  - From the archives it takes all of a job's rows or none, in whichever queues they are, so an old failure never
    outlives the success that followed it. A job that keeps a row on a queue keeps its archive rows too.
  - On the queues themselves the filters judge each message alone.
  - What arrives after the start is spared.
options:
  target:
    description:
      - What to flush. O(archived_after) and O(archived_before) need V(dead-only).
      - With O(died_after), O(died_before) or O(cause_ids), V(all) means V(dead-only).
    type: str
    choices:
      active-only: The queues, with their delayed and in-flight messages.
      dead-only: The archives, successes included, and the queues of O(dead_letters).
      all: Both.
    default: all
  keep_in_flight:
    description: Spare the messages that a worker has read and whose visibility time-out has not passed.
    type: bool
    default: false
  backup:
    description:
      - Keep the rows in the schema C(outage_recovery), until M(outage.recovery.pgmq_restore) restores or discards them.
      - Without O(run_id), one is made up and returned.
    type: bool
    default: false
notes:
  - With O(run_id), running it again finishes it and spares what arrived since.
  - O(limit), O(rate) and O(max_count) count messages. The rows of one job go together, so the last job can
    pass the limit.
seealso:
  - module: outage.recovery.pgmq_info
  - module: outage.recovery.pgmq_restore
"""

EXAMPLES = r"""
- name: Remove jobs that succeeded more than a day ago
  outage.recovery.pgmq_flush:
    dsn: postgresql://ops@db/app
    queues: [billing]
    target: dead-only
    status: [Success]
    archived_before: 1d

- name: Drop a flood of one actor's messages, reversibly
  outage.recovery.pgmq_flush:
    dsn: postgresql://ops@db/app
    queues: [mail]
    target: active-only
    actor_names: [send_digest]
    keep_in_flight: true
    backup: true
    run_id: incident-4711-digests
    reason: A bad deployment enqueued every digest 40 times
"""

RETURN = r"""
found:
  description:
    - Messages that this task selected.
    - It is the sum of RV(flushed_active), RV(flushed_dead), RV(excluded) and RV(remaining).
  type: int
  returned: once the database is reached, also on failure
  sample: 123
flushed_active:
  description: Messages that this task removed from queues.
  type: int
  returned: once the database is reached, also on failure
  sample: 80
flushed_dead:
  description: Messages that this task removed from archives and from dead-letter queues.
  type: int
  returned: once the database is reached, also on failure
  sample: 40
  version_added: 1.2.0
flushed_archived:
  description: The part of RV(flushed_dead) that was in archives. A job has one for each attempt.
  type: int
  returned: once the database is reached, also on failure
  sample: 40
excluded:
  description:
    - Messages left alone, by reason. A reason with no messages is absent.
    - C(in_flight) means spared by O(keep_in_flight).
    - C(on_queue) means archive rows of a job that still has a row on a queue.
    - C(gone) means that something else, such as a worker, took the message after it was selected.
  type: dict
  returned: once the database is reached, also on failure
  sample: {in_flight: 3}
remaining:
  description: Messages still to be flushed. Null if the task ended before they were counted.
  type: int
  returned: once the database is reached, also on failure
  sample: 0
stopped:
  description: Null if nothing stopped the task, else V(limit) or V(deadline).
  type: str
  returned: once the database is reached, also on failure
  sample: limit
  version_added: 1.2.0
backup:
  description: Null if there is no backup, else V(kept), V(restored) or V(discarded).
  type: str
  returned: once the database is reached, also on failure
  sample: kept
run_id:
  description: The id to give M(outage.recovery.pgmq_restore). Null if none was given and nothing was backed up.
  type: str
  returned: once the database is reached, also on failure
  sample: flush-20261224T031500Z-5f3a9c1e
"""

from functools import partial

from ..module_utils._pgmq.driver import PgmqDriver
from ..module_utils._pgmq.options import PgmqFlush, run_pgmq_module
from ..module_utils._queues.operations import flush


def main() -> None:
    run_pgmq_module(partial(flush, PgmqDriver), PgmqFlush)


if __name__ == "__main__":
    main()
