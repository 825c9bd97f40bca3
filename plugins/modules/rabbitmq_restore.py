#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rabbitmq_restore
short_description: Undo a RabbitMQ flush or replay, or discard its backup
version_added: 1.1.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.rabbitmq
  - outage.recovery.rabbitmq.moving
  - outage.recovery.queues.restore
  - outage.recovery.queues.filters
  - outage.recovery.queues.pace
  - outage.recovery.queues.depth
description:
  - Puts the messages of a replay's or a flush's backup at the tail of the queue that they were taken from, in order.
    The backup is removed once it is empty.
  - The jobs of a replay become dead letters again, whether or not they have run since. Use the filters to pick some.
  - The O(run_id) V(uncertain) is the backup of the messages that were set aside after an interrupted batch.
seealso:
  - module: outage.recovery.rabbitmq_flush
"""

EXAMPLES = r"""
- name: Undo a flush
  outage.recovery.rabbitmq_restore:
    url: "{{ vault_rabbitmq_url }}"
    run_id: incident-4711-flush

- name: Free the space of its backup instead
  outage.recovery.rabbitmq_restore:
    url: "{{ vault_rabbitmq_url }}"
    run_id: incident-4711-flush
    state: discarded
"""

RETURN = r"""
restored:
  description: Messages put back.
  type: int
  returned: once connected, also on failure
  sample: 10
discarded:
  description: Messages removed for good.
  type: int
  returned: once connected, also on failure
  sample: 0
excluded:
  description: Messages that stay in the backup, by reason, such as C(user_id) or C(no_queue).
  type: dict
  returned: once connected, also on failure
  sample: {}
found:
  description: What was restored or discarded, with RV(excluded) and RV(remaining).
  type: int
  returned: once connected, also on failure
remaining:
  description: Messages still to do.
  type: int
  returned: once connected, also on failure
  sample: 0
stopped:
  description: Null if nothing stopped the task, else V(limit), V(deadline), V(backlog) or V(alarm).
  type: str
  returned: once connected, also on failure
  sample: limit
may_repeat:
  description: Messages of an interrupted batch that may be handled twice, because they could not be set aside.
  type: int
  returned: once connected, also on failure
  sample: 0
uncertain:
  description: Messages of an interrupted batch that were set aside in the backup V(uncertain), neither sent again nor
    dropped.
  type: int
  returned: once connected, also on failure
  sample: 0
run_id:
  description: The id of the run that made the backup.
  type: str
  returned: once connected, also on failure
  sample: incident-4711
"""

from functools import partial

from ..module_utils._queues.operations import restore
from ..module_utils._rabbitmq.driver import RabbitmqDriver
from ..module_utils._rabbitmq.options import RabbitmqRestore, run_rabbitmq_module


def main() -> None:
    run_rabbitmq_module(partial(restore, RabbitmqDriver), RabbitmqRestore)


if __name__ == "__main__":
    main()
