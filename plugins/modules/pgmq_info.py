#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pgmq_info
short_description: Show what waits and what failed in PGMQ queues
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
  - outage.recovery.pgmq
  - outage.recovery.pgmq.selecting
  - outage.recovery.pgmq.taking
  - outage.recovery.pgmq.plan
  - outage.recovery.queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.plan
  - outage.recovery.queues.info
  - outage.recovery.postgres
description:
  - Says what failed and since when, which messages are read again and again, when retention will drop the oldest,
    whether a default partition holds rows, and who replayed or flushed what.
  - Without O(queues) it shows every queue.
  - The filters select the same jobs as they do for M(outage.recovery.pgmq_replay). Given the same options,
    RV(replayable) and RV(excluded) are what that replay would report. This module changes nothing.
  - All counts come from one snapshot. A table that this role cannot read in full fails the task, and is never
    reported as empty.
options:
  group_by:
    description:
      - Fields to count the jobs by. Each is V(status), a path in the payload such as V(kwargs.tenant), or a header
        such as V(headers.x-pgmq-group). Left out, they are V(actor_name) and V(status).
      - O(cause_ids) also takes the ids that the survey shows for these fields.
    type: list
    elements: str
  samples:
    description: How many jobs to show for each queue, up to 100. Failed ones come first, and the newest of those.
    type: int
    default: 3
  payloads:
    description: Add each sample's C(message) and C(headers).
    type: bool
    default: false
  reread_threshold:
    description: How many reads make a message that is still on the queue count as read again and again.
    type: int
    default: 3
  stalled_after:
    description: After how long a message counts as stalled or as poison. Seconds, a span such as V(15m), or
      V(unlimited).
    type: raw
    default: 15m
    version_added: 1.1.0
  runs:
    description: How many of the latest runs to list.
    type: int
    default: 10
seealso:
  - module: outage.recovery.pgmq_replay
  - module: outage.recovery.pgmq_flush
"""

EXAMPLES = r"""
- name: Look at every queue
  outage.recovery.pgmq_info:
    dsn: postgresql://ops@db/app
  register: pgmq

- name: Stop if a job has failed
  ansible.builtin.assert:
    that: pgmq.failed_jobs == 0

- name: See which tenants the last two hours' failures hit, with five payloads
  outage.recovery.pgmq_info:
    dsn: postgresql://ops@db/app
    queues: [billing]
    status: [Failure]
    archived_after: 2h
    group_by: [actor_name, kwargs.tenant]
    samples: 5
    payloads: true

- name: See why messages are on a dead-letter queue
  outage.recovery.pgmq_info:
    dsn: postgresql://ops@db/app
    source: queue
    queues: [jobs_dlq]
    error_path: error.message
"""

RETURN = r"""
failed_jobs:
  description: The sum over the queues. No job counts twice. Null if that of a queue is.
  type: int
  returned: success
  sample: 10
oldest_failed:
  description: When the oldest of those jobs failed, or null.
  type: str
  returned: success
  sample: "2026-12-24T03:01:00Z"
unknown_outcome:
  description: The sum over the queues.
  type: int
  returned: success
  version_added: 1.1.0
replayable:
  description: The sum over the queues.
  type: int
  returned: success
  version_added: 1.1.0
excluded:
  description: The sums over the queues.
  type: dict
  returned: success
  version_added: 1.1.0
causes:
  description: The causes of all the queues together, as each queue has them.
  type: list
  elements: dict
  returned: success
  version_added: 1.1.0
queue_names:
  description: Every queue of the database, asked for or not.
  type: list
  elements: str
  returned: success
  version_added: 1.1.0
problems:
  description:
    - What is wrong with the database itself, each with C(queue), C(kind) and C(detail).
      M(outage.recovery.pgmq_repair) mends the kinds V(unlisted), V(sequence_behind), V(default_partition) and V(bloat).
    - V(missing_table) is a queue with only one of its two tables. It and V(unlisted) are reported also for queues that
      were not asked for.
  type: list
  elements: dict
  returned: success
  version_added: 1.1.0
  sample: [{queue: billing, kind: sequence_behind, detail: "The sequence is at 0, but ids up to 5120 are in use."}]
backups:
  description: The ids of the runs whose backup is kept.
  type: list
  elements: str
  returned: success
  version_added: 1.2.0
unknown:
  description: What could not be counted, each as a sentence.
  type: list
  elements: str
  returned: success
  version_added: 1.2.0
unseen:
  description: What was not looked at. On PGMQ that is nothing.
  type: list
  elements: str
  returned: success
  version_added: 1.2.0
database:
  description: Which database this is, however it was addressed.
  type: dict
  returned: success
  contains:
    name:
      description: Its name.
      type: str
    id:
      description: The same for this database across restarts. Replicas and clones of the server share it. Null if
        this role may not call C(pg_control_system).
      type: str
    instance:
      description: Equal for two tasks exactly if they reached the same database on the same running server.
      type: str
    replica:
      description: Whether the server is a read-only replica.
      type: bool
    behind:
      description: Why a replica is not known to be current. Null for one that is, and for a primary. Finding out can
        take 30 seconds beside an idle primary.
      type: str
      version_added: 1.2.0
    version:
      description: The server's version.
      type: str
    now:
      description: The server's time, to reckon ages from.
      type: str
queues:
  description:
    - Each queue's facts, under its name as PGMQ has it.
    - A job counts for the queue of its latest attempt. If that queue was not asked for, it counts for the one that was.
    - The messages of O(dead_letters) count as failed jobs of their work queue.
    - The keys C(held), C(consumers), C(dead), C(examined) and C(oldest_dead) are those of every store of queues.
  type: dict
  returned: success
  contains:
    kind:
      description: V(plain), V(unlogged) or V(partitioned).
      type: str
    remoulade:
      description: Whether any of its messages, live or archived, is Remoulade's.
      type: bool
      version_added: 1.1.0
    has_statuses:
      description: Whether any archived message has a C(status) header.
      type: bool
      version_added: 1.1.0
    active:
      description: Messages on the queue. Each is visible, in flight or delayed.
      type: int
    visible:
      description: Messages that a worker can read now.
      type: int
    in_flight:
      description: Messages that were read, and whose visibility time-out has not passed.
      type: int
    delayed:
      description: Messages that were never read and are not visible yet.
      type: int
    oldest_active:
      description: When the oldest message on the queue was enqueued, or null.
      type: str
    stalled:
      description: Messages that have been visible for longer than O(stalled_after), and are not C(poison).
      type: int
      version_added: 1.1.0
    poison:
      description: Messages older than O(stalled_after) that were read O(reread_threshold) times or more.
      type: int
      version_added: 1.1.0
    reread:
      description: Messages on the queue that were read O(reread_threshold) times or more.
      type: int
    most_read:
      description: The five of those that were read most.
      type: list
      elements: dict
      sample: [{msg_id: 7, read_ct: 41, enqueued_at: "2026-12-24T03:00:00Z", message_id: a1, actor_name: charge}]
    archived:
      description: Archive rows that pass the filters. A job has one for each attempt. 0 with O(source=queue).
      type: int
    archived_total:
      description: All archive rows.
      type: int
    jobs:
      description: Jobs that pass the filters and have no row on a queue. With O(source=queue), the live messages that
        pass them, and then every time below is when a message was enqueued.
      type: int
    replayable:
      description: Those of C(jobs) that a replay with the same options would take.
      type: int
      version_added: 1.1.0
    excluded:
      description: The jobs that it would leave out, by the reasons of M(outage.recovery.pgmq_replay).
      type: dict
      sample: {on_queue: 2, side_effects: 1}
      version_added: 1.1.0
    on_queue:
      description: Jobs that pass the filters but have a row on a queue, such as a retry that is waiting.
      type: int
    failed_jobs:
      description: Those of C(jobs) whose latest attempt has the status V(Failure). With O(source=queue), all of them.
        Null if it cannot be known, which is with RV(database.behind), or for Remoulade's jobs in an archive without
        statuses unless O(assume_status) is true.
      type: int
    without_status:
      description: Those of C(jobs) that are Remoulade's and have no status, so that they may have failed.
      type: int
    unknown_outcome:
      description: Remoulade jobs that were archived with no status after the queue's workers had begun to write them.
        They are counted whatever O(status) says, and are no part of C(failed_jobs).
      type: int
      version_added: 1.1.0
    oldest_unknown_outcome:
      description: When the oldest of those was archived, or null.
      type: str
      version_added: 1.1.0
    before_statuses:
      description: Those of C(without_status) that were archived before statuses began, if they ever did.
      type: int
      version_added: 1.1.0
    oldest:
      description: When the oldest of C(jobs) was archived, or null.
      type: str
    oldest_failed:
      description: When the oldest of C(failed_jobs) was archived, or null.
      type: str
    expires_at:
      description: When retention may drop the oldest failure. Null if it never does, or if it goes by C(msg_id).
      type: str
      version_added: 1.2.0
    causes:
      description: The 50 commonest causes of C(failed_jobs). A cause is the error at O(error_path) with ids and numbers
        folded to C(<n>), or null for the jobs that have no error there. Archived jobs without an error are told
        apart by their actor. C(id) is for O(cause_ids).
      type: list
      elements: dict
      sample:
        - {id: f2cb87, cause: "Timeout after <n> s", count: 4980, first: "2026-12-24T03:01:00Z",
           last: "2026-12-24T03:40:00Z",
           sample: {queue: billing, msg_id: 31, message_id: a1, actor_name: charge, error: "Timeout after 30 s"}}
      version_added: 1.1.0
    groups:
      description: The 50 largest groups of C(jobs).
      type: list
      elements: dict
      sample:
        - {key: {actor_name: charge, status: Failure}, count: 10, oldest: "2026-12-24T03:01:00Z",
           newest: "2026-12-24T03:40:00Z"}
    samples:
      description: A few of C(jobs), each by its latest attempt.
      type: list
      elements: dict
      sample:
        - {queue: billing, msg_id: 31, message_id: a1, actor_name: charge, status: Failure, attempts: 3, read_ct: 1,
           enqueued_at: "2026-12-24T03:39:00Z", archived_at: "2026-12-24T03:40:00Z"}
    partitions:
      description:
        - The health of the tables C(active) and C(archive), each null if it is not partitioned.
        - C(default_rows) counts the rows in the default partition, and C(ready_until) is where the partitions run out.
        - C(oldest_dropped_at) is when pg_partman may drop the oldest rows. For a table partitioned by C(msg_id),
          it and C(ready_until) are ids and not times.
        - C(settings_known) is false if this role may not read pg_partman's settings. Retention is then unknown.
      type: dict
      sample:
        active: null
        archive: {by: archived_at, count: 9, default_rows: 0, ready_until: "2026-12-29T00:00:00Z", interval: 1 day,
                  retention: 7 days, oldest_dropped_at: "2027-01-01T00:00:00Z", settings_known: true}
runs:
  description: The latest runs that had an id, newest first. Null, with a warning, if they cannot be read.
  type: list
  elements: dict
  returned: success
  sample:
    - run_id: incident-4711-billing
      kind: replay
      operator: ops@bastion
      database_user: ops
      reason: The payment provider was down
      started: "2026-12-24T04:00:00Z"
      finished: "2026-12-24T04:03:20Z"
      queues: [billing]
      request: {queues: [billing], related_queues: null, per: job, destination: null, filters: {archived_after: 2h}}
      resolved_filters: {archived_after: "2026-12-24T02:00:00+00:00"}
      counts: {replayed: 10}
      canary: passed
      backup: null
"""

from functools import partial

from ..module_utils._pgmq.driver import PgmqDriver
from ..module_utils._pgmq.options import PgmqInfo, run_pgmq_module
from ..module_utils._queues.operations import info


def main() -> None:
    run_pgmq_module(partial(info, PgmqDriver), PgmqInfo)


if __name__ == "__main__":
    main()
