#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rabbitmq_info
short_description: Count RabbitMQ messages and dead letters, and say why they died
version_added: 1.1.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
  - outage.recovery.rabbitmq
  - outage.recovery.rabbitmq.queues
description:
  - Counts without touching a message. Without O(queues) and O(dead_letters) it lists all queues, which needs
    O(management_url).
  - With O(samples) or O(group_by) it also looks at the dead letters, and puts them back. On a quorum queue with a
    delivery limit it does not, and says why in a warning and in RV(unseen).
options:
  samples:
    description: How many dead letters to show for each queue, from its head, up to 100.
    type: int
    default: 0
  group_by:
    description:
      - Fields to count the dead letters by. Each is V(actor_name), a path in the body such as V(kwargs.tenant), or a
        header such as V(headers.x-first-death-reason). With O(samples) alone, it is V(actor_name).
    type: list
    elements: str
  payloads:
    description: Add each sample's C(headers), and its C(body) as text of up to 10000 characters.
    type: bool
    default: false
  scan_limit:
    description: The most messages to look at in one dead-letter queue.
    type: int
    default: 10000
seealso:
  - module: outage.recovery.rabbitmq_replay
"""

EXAMPLES = r"""
- name: Count
  outage.recovery.rabbitmq_info:
    url: "{{ vault_rabbitmq_url }}"
    management_url: http://mq:15672

- name: See why the orders died
  outage.recovery.rabbitmq_info:
    url: "{{ vault_rabbitmq_url }}"
    dead_letters: {orders.dlq: orders}
    samples: 3
    group_by: [kwargs.tenant]
"""

RETURN = r"""
failed_jobs:
  description: All dead letters. None counts twice.
  type: int
  returned: success
  sample: 10
queues:
  description:
    - By the name of each work queue, what follows.
    - C(active) and C(delayed) are ready messages. C(held) are those that workers hold, or null if that is not seen.
      C(consumers) and C(type) are the work queue's.
    - C(dead) counts the messages of its C(dead_letter_queues). Those of a shared one count for its first work queue,
      unless they were looked at.
    - C(unmapped) has the lengths of further dead-letter queues, which the options do not name. They are found by their
      bindings or their names, and are a part of C(dead).
    - C(dead_ttl) is their TTL in seconds. All are gone at C(dead_expire_by), and after a look C(dead_expire_from) is
      when the first goes. Each is null without a TTL, or without the management API.
    - A look gives C(examined), C(oldest_dead), C(groups), C(samples) and C(causes). A cause is an error with its ids
      and numbers folded, and has C(cause), C(count), C(first), C(last) and C(sample).
  type: dict
  returned: success
  sample: {billing: {active: 0, delayed: 0, held: 0, dead: 10, consumers: 2, type: classic}}
alarms:
  description: The alarms that block publishers. Null if they cannot be seen.
  type: list
  elements: str
  returned: success
  sample: [low on disk]
problems:
  description:
    - Each has C(queue), C(kind) and C(detail).
    - The kinds are C(no_consumer), C(ttl), C(length_limit), C(nearly_full), and C(in_use) where something holds dead
      letters that are therefore not counted.
  type: list
  elements: dict
  returned: success
unseen:
  description: What could not be seen, and why.
  type: list
  elements: str
  returned: success
uncertain:
  description: Messages that were set aside after an interrupted batch, and wait for
    M(outage.recovery.rabbitmq_restore).
  type: int
  returned: success
  sample: 0
backups:
  description: The run ids that have a backup. Null without the management API.
  type: list
  elements: str
  returned: success
  sample: [incident-4711-flush]
broker:
  description: Its C(address), C(vhost), C(version) and C(cluster_name).
  type: dict
  returned: success
"""

from functools import partial

from ..module_utils._queues.operations import info
from ..module_utils._rabbitmq.driver import RabbitmqDriver
from ..module_utils._rabbitmq.options import RabbitmqInfo, run_rabbitmq_module


def main() -> None:
    run_rabbitmq_module(partial(info, RabbitmqDriver), RabbitmqInfo)


if __name__ == "__main__":
    main()
