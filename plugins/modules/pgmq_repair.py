#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pgmq_repair
short_description: Mend what a restore, a crash or lapsed maintenance did to PGMQ queues
version_added: 1.1.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.postgres
description:
  - Mends the C(problems) that M(outage.recovery.pgmq_info) reports, while producers and workers run.
  - It deletes no message. It can be killed at any moment, and goes on when run again.
  - If a problem cannot be mended, the others still are, and the task fails with the reason.
options:
  queues:
    description: The queues to mend. Letter case is ignored, as PGMQ ignores it.
    type: list
    elements: str
    aliases: [queue]
  all_queues:
    description: Mend every queue, also those that C(pgmq.meta) does not list. Give either this or O(queues).
    type: bool
    default: false
  kinds:
    description: The kinds of problem to mend. The default is all of them.
    type: list
    elements: str
    choices:
      unlisted: Add the queue's row to C(pgmq.meta).
      sequence_behind: Move the sequence past every id in use. An archived message whose id a waiting one has too
        gets a new id.
      default_partition: Have pg_partman make the missing partitions, and move the default partition's rows there.
      bloat: Run a plain C(VACUUM) on the queue's table, never C(VACUUM FULL).
  max_pause:
    description:
      - The most seconds for which one step of V(default_partition) may hold up the table's producers and workers.
        The other kinds hold up nobody.
      - A step that takes longer is undone. A partition with more than 25,000 rows for each second is not tried.
    type: float
    default: 2
  allow_expiry:
    description:
      - Mend V(default_partition) even if waiting or failed messages are past the queue's retention.
      - pg_partman's maintenance works again afterwards, and drops those messages.
    type: bool
    default: false
  deadline:
    description: Start no further step after this many seconds, and return C(stopped=deadline).
    type: float
notes:
  - Check mode cannot know whether a lock will be had in time, or whether an old transaction keeps C(VACUUM) from
    removing dead tuples. It warns of a transaction that is older than a minute.
seealso:
  - module: outage.recovery.pgmq_info
"""

EXAMPLES = r"""
- name: Mend every queue after a restore
  outage.recovery.pgmq_repair:
    dsn: postgresql://app@db/app
    all_queues: true

- name: Empty a large default partition, stopping the queue for up to half a minute at a time
  outage.recovery.pgmq_repair:
    dsn: postgresql://app@db/app
    queues: [billing]
    kinds: [default_partition]
    max_pause: 30
"""

RETURN = r"""
repaired:
  description: The problems that this task mended, each with C(queue), C(kind) and the C(detail) from before.
  type: list
  elements: dict
  returned: once the queues are known, also on failure
  sample: [{queue: billing, kind: sequence_behind, detail: "The sequence is at 0, but ids up to 5120 are in use."}]
problems:
  description: The problems that are left, in the same form. Those that were not asked for are among them.
  type: list
  elements: dict
  returned: once the queues are known, also on failure
  sample: []
stopped:
  description: V(deadline), or null if nothing stopped the run.
  type: str
  returned: once the queues are known, also on failure
  sample: deadline
"""

from ..module_utils._pgmq.options import PgmqRepair, run_pgmq_module
from ..module_utils._pgmq.upkeep.repair import repair


def main() -> None:
    run_pgmq_module(repair, PgmqRepair)


if __name__ == "__main__":
    main()
