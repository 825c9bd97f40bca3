#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rabbitmq_restore
short_description: Undo a RabbitMQ flush, or discard its backup
version_added: 1.1.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.long_run
  - outage.recovery.rabbitmq
  - outage.recovery.rabbitmq.moving
description:
  - Puts each message of a backup at the tail of the queue that it was flushed from, in order and unchanged, and then
    removes the backup.
options:
  run_id:
    description:
      - The id of the flush.
      - V(uncertain) is the backup of the messages that were set aside after an interrupted batch.
    type: str
    required: true
  state:
    description: What becomes of the backup.
    type: str
    choices:
      restored: Its messages go back.
      discarded: Its messages are removed for good.
    default: restored
  backlog_timeout:
    description: Fail when a queue has stayed at its length limit for this many seconds.
    type: float
    default: 30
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
  description: Messages that stay in the backup, as C(user_id), because this user may not publish them.
  type: dict
  returned: once connected, also on failure
  sample: {}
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
  description: Messages of an interrupted batch that may be handled twice, because the broker cannot say whether they
    arrived.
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
  description: The id of the flush that made the backup.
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
