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
  - outage.recovery.rabbitmq.queues
  - outage.recovery.rabbitmq.filters
  - outage.recovery.rabbitmq.moving
  - outage.recovery.rabbitmq.run
description:
  - Moves each selected dead letter to the queue that it died in, and to no other. It is removed only once the broker
    has its copy safe, so nothing is lost if the task is killed, the broker crashes, or the queue is full or gone.
  - It takes what was dead when it started, so a job that fails again does not loop.
  - Body and properties arrive byte for byte, apart from what the options ask for. The headers C(CC) and C(BCC) are
    removed, as the broker would send further copies by them.
options:
  destination:
    description: Send the messages here instead. The C(queue_name) of a Remoulade or Dramatiq job is set to match.
    type: str
  patch:
    description:
      - A JSON merge patch (RFC 7386) for the body. C(--diff) shows it on samples. The originals are not kept, so use
        M(outage.recovery.rabbitmq_export) first if you need them.
      - A Celery body counts as an object with C(args) and C(kwargs).
    type: dict
  reset_retries:
    description: Set the retry count of a Remoulade, Dramatiq or Celery job to 0. Otherwise it gets no retries.
    type: bool
    default: true
  track:
    description:
      - Keep C(replays), C(first_failed_at) and C(run_id) in the header C(x-recovery).
      - A Remoulade or Dramatiq job gets them in its C(options) too, since its retries drop headers.
    type: bool
    default: false
  max_replays:
    description: Leave a message that has been replayed this often. It turns O(track) on.
    type: int
  max_queue_depth:
    description: Never bring the queue above this many ready messages, and wait for workers to make room.
    type: int
  backlog_timeout:
    description:
      - Stop with C(stopped=backlog) when there has been no room for this many seconds. The task fails if the cause is
        the queue's own length limit.
    type: float
    default: 30
  canary:
    description:
      - Replay this many, and go on only if they leave their queue and the dead letters do not grow. Otherwise the task
        fails with C(stopped=canary). Another job that dies meanwhile fails the canary too.
      - With O(run_id) the verdict belongs to the run. Neither a retry nor another host gets past a failed canary
        until someone passes V(0).
    type: int
  canary_timeout:
    description: Seconds to wait for the canary.
    type: float
    default: 300
  canary_settle:
    description:
      - Seconds to keep watching once workers have taken the canary.
      - With O(management_url), keep it above the 5 seconds that the broker's statistics lag. Without, make it longer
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
    - Messages that passed the filters and stay, by reason.
    - C(max_replays), C(not_patchable) (the body is no JSON object), C(user_id) (it is another user's, so this one may
      not publish it), C(other_queue) (it died in a queue that O(queues) does not name), C(no_queue) (that queue is
      gone), or C(no_origin) (its dead-letter queue is shared, and it does not say where it died).
  type: dict
  returned: once the queues are known, also on failure
  sample: {max_replays: 2}
remaining:
  description: Messages still to do. On a quorum queue this includes those that the filters will leave.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
stopped:
  description: Null if nothing stopped the task, else V(limit), V(deadline), V(canary), V(backlog) or V(alarm).
  type: str
  returned: once the queues are known, also on failure
  sample: limit
may_repeat:
  description: Messages of an interrupted batch that may be handled twice, because the broker cannot say whether they
    arrived.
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
  description: The run's id, or null.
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
  sample: all 5 canary messages left their queue, and none came back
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
