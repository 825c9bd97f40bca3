#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rabbitmq_flush
short_description: Remove messages from RabbitMQ queues, with a backup if you like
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
  - outage.recovery.queues.pace
  - outage.recovery.queues.run
description:
  - Counts the messages of work queues, of their delay queues and of their dead letters, and then removes them.
  - O(queues) can also name a dead-letter queue itself, to remove all that is in it. From one that O(dead_letters)
    names, only the messages that failed in the given work queues are removed.
  - With O(died_after), O(died_before) or O(cause_ids), only dead letters are removed.
  - Messages that workers hold stay, and are reported. Remoulade and Dramatiq workers hold all delayed jobs.
options:
  target:
    description: What to flush.
    type: str
    choices:
      active-only: Each queue and its delay queues.
      dead-only: Its dead letters.
      all: Both.
    default: all
  backup:
    description:
      - Keep the messages in the broker until M(outage.recovery.rabbitmq_restore) puts them back or discards them.
        Without O(run_id), the result has an id that was made up for that.
    type: bool
    default: false
seealso:
  - module: outage.recovery.rabbitmq_restore
"""

EXAMPLES = r"""
- name: Flush one queue's dead letters, so that it can be undone
  outage.recovery.rabbitmq_flush:
    url: "{{ vault_rabbitmq_url }}"
    queues: [billing]
    target: dead-only
    backup: true
    run_id: incident-4711-flush
    max_count: 5000

- name: Empty every queue of a staging broker
  outage.recovery.rabbitmq_flush:
    login_host: mq.staging
    management_url: http://mq.staging:15672
    all_queues: true
"""

RETURN = r"""
flushed_active:
  description: Messages removed from work queues and their delayed companions.
  type: int
  returned: once the queues are known, also on failure
  sample: 3
flushed_dead:
  description: Dead letters removed.
  type: int
  returned: once the queues are known, also on failure
  sample: 10
found:
  description: The sum of the two, RV(excluded) and RV(remaining).
  type: int
  returned: once the queues are known, also on failure
  sample: 13
backup:
  description: V(kept) if this run has moved messages to a backup, else null.
  type: str
  returned: once the queues are known, also on failure
  sample: kept
held:
  description: Messages that workers hold, and that stay. Null if there are workers and the management API did not
    count them.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
excluded:
  description: Dead letters that stay although they passed the filters, as C(other_queue) or C(no_origin).
  type: dict
  returned: once the queues are known, also on failure
  sample: {other_queue: 2}
remaining:
  description: Messages still to do. After a deadline or an error, this includes those that the filters will leave.
  type: int
  returned: once the queues are known, also on failure
  sample: 0
stopped:
  description: Null if nothing stopped the task, else V(limit), V(deadline), V(backlog) or V(alarm).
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
  description: The run's id, or null.
  type: str
  returned: once the queues are known, also on failure
  sample: incident-4711
"""

from functools import partial

from ..module_utils._queues.operations import flush
from ..module_utils._rabbitmq.driver import RabbitmqDriver
from ..module_utils._rabbitmq.options import RabbitmqFlush, run_rabbitmq_module


def main() -> None:
    run_rabbitmq_module(partial(flush, RabbitmqDriver), RabbitmqFlush)


if __name__ == "__main__":
    main()
