#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rabbitmq_replay
short_description: Put RabbitMQ dead letters back on their queue, once each
version_added: 1.1.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.rabbitmq
  - outage.recovery.rabbitmq.moving
  - outage.recovery.queues
  - outage.recovery.queues.all_queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.plan
  - outage.recovery.queues.replay
  - outage.recovery.queues.pace
  - outage.recovery.queues.run
  - outage.recovery.queues.depth
description:
  - Moves each selected dead letter to the queue that it failed in, and to no other, with its original routing key.
  - The consumer gets it as a fresh message, apart from the header C(x-recovery), which keeps its history.
  - It takes what was dead when it started, so a job that fails again does not loop.
  - It takes from C(<queue>.XQ), and from the dead-letter queues that O(dead_letters) or O(queues) name. Any other is
    left alone unless O(cause_ids) is given, since someone may have parked its messages on purpose.
options:
  backup:
    description:
      - Keep what is sent, so that M(outage.recovery.rabbitmq_restore) can make it dead letters again. Without
        O(run_id), the result has an id that was made up for that.
    type: bool
    default: true
    version_added: 1.2.0
  keep_for:
    description:
      - How long the backup is kept, as seconds, as a span such as V(12h), or V(unlimited). The first replay or flush
        after that deletes it.
    type: raw
    default: 7d
    version_added: 1.2.0
  canary_settle:
    description:
      - Seconds to keep watching once workers have taken the canary. Another job that dies meanwhile fails it too.
      - With the management API, keep it above the 5 seconds that the broker's statistics lag. Without, make it longer
        than a job and all of its retries take.
    type: float
    default: 10
seealso:
  - module: outage.recovery.rabbitmq_info
  - module: outage.recovery.rabbitmq_flush
"""

EXAMPLES = r"""
- name: Replay the jobs that died in the last two hours
  outage.recovery.rabbitmq_replay:
    url: amqp://ops@mq/
    login_password: "{{ vault_rabbitmq_password }}"
    management_url: http://mq:15672
    queues: [billing]
    died_after: 2h

- name: Try five first, then go gently, once however often the pipeline is retried
  outage.recovery.rabbitmq_replay:
    dead_letters: {orders.dlq: orders}
    run_id: incident-4711
    canary: 5
    rate: 50
    max_queue_depth: 1000
"""

RETURN = r"""
replayed:
  description: Messages that this task moved, with those of a killed task's last batch that it finished.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
excluded:
  description:
    - Messages that passed the filters and stay, by reason, such as C(expired), C(other_queue) or C(max_replays). A
      warning explains each reason, and says what to do.
  type: dict
  returned: once the queues are known, also on failure
  sample: {max_replays: 2}
found:
  description: The sum of RV(replayed), RV(excluded) and RV(remaining).
  type: int
  returned: once the queues are known, also on failure
duplicates:
  description: Further dead letters of jobs that were replayed. They were removed, and are in the backup.
  type: int
  returned: once the queues are known, also on failure
backup:
  description: V(kept) if the run has a backup, else null.
  type: str
  returned: once the queues are known, also on failure
remaining:
  description: Messages still to do. After a deadline or an error, this includes those that the filters will leave.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
stopped:
  description: Null if nothing stopped the task, else V(limit), V(deadline), V(canary), V(backlog) or V(alarm).
  type: str
  returned: once the queues are known, also on failure
  sample: limit
may_repeat:
  description: Messages of an interrupted batch that may be handled twice, because they could not be set aside.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
uncertain:
  description: Messages of an interrupted batch that were set aside in the backup V(uncertain), neither sent again nor
    dropped.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
run_id:
  description: The run's id, which is made up if a backup needs one. Else null.
  type: str
  returned: once the queues are known, also on failure
  sample: incident-4711
run_replayed:
  description: Messages that all tasks and hosts of this run have moved so far.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
canary:
  description: Null without a canary, else V(pending), V(passed), V(failed) or V(waived).
  type: str
  returned: once the queues are known, also on failure
  sample: passed
canary_detail:
  description: The reason for that verdict.
  type: str
  returned: once the queues are known, also on failure
  sample: all 5 canary jobs were consumed, and none came back
receipt:
  description: What the playbooks need to follow the replayed messages up, or null. Its content can change.
  type: dict
  returned: once the queues are known, also on failure
"""

from functools import partial

from ..module_utils._queues.operations import replay
from ..module_utils._rabbitmq.driver import RabbitmqDriver
from ..module_utils._rabbitmq.options import RabbitmqReplay, run_rabbitmq_module


def main() -> None:
    run_rabbitmq_module(partial(replay, RabbitmqDriver), RabbitmqReplay)


if __name__ == "__main__":
    main()
