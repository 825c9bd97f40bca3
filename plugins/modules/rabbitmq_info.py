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
  - outage.recovery.queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.plan
  - outage.recovery.queues.info
description:
  - Counts the given queues and their failures. Without O(queues) and O(dead_letters) it counts the whole virtual host,
    which needs the management API.
  - With O(samples), O(group_by) or a filter it also looks at the dead letters, which leaves them as they were.
options:
  scan_limit:
    description: The most messages to examine in one dead-letter queue. With a filter, all are examined.
    type: int
    default: 10000
  stalled_after:
    description: V(unlimited) says that these queues are polled, so that messages without a consumer are not stalled.
    type: raw
    version_added: 1.2.0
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
  description: All dead letters that pass the filters. Those of one job count once, if they were looked at.
  type: int
  returned: success
  sample: 10
queues:
  description:
    - By the name of each work queue, what follows.
    - C(active) and C(delayed) are ready messages. C(held) are those that workers hold, or null if that is not seen.
      C(consumers) and C(type) are the work queue's. C(stalled) are the messages that wait without a consumer.
    - C(dead) counts its dead letters. Those of a shared queue count for its first work queue, unless they were looked
      at. C(failed_jobs) of them pass the filters. A replay would take C(replayable), and leave C(excluded).
    - C(dead_letter_queues) are those that a replay takes from.
    - C(unmapped) has the lengths of further dead-letter queues, which the options do not name. They are found by their
      bindings or their names, and are a part of C(dead).
    - C(dead_ttl) is their TTL in seconds. All are gone at C(dead_expire_by), and after a look C(dead_expire_from) is
      when the first goes. Each is null without a TTL, or without the management API. C(expires_at) is the first
      such time, with messages' own TTLs included.
    - A look gives C(examined), C(oldest_dead), C(groups), C(samples) and C(causes). A cause is an error with its ids
      and numbers folded, and has C(id), C(cause), C(count), C(first), C(last) and C(sample).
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
    - The kinds are C(no_consumer), C(ttl), C(length_limit), C(nearly_full), C(alarm), C(set_aside), and C(in_use) where
      something holds dead letters that are therefore not counted.
  type: list
  elements: dict
  returned: success
unknown:
  description: What could not be counted, and why. The counts lack it, and the gate stays closed.
  type: list
  elements: str
  returned: success
other_queues:
  description: For a whole virtual host, its delay queues, streams and temporary queues, with C(kind) and
    C(messages).
  type: dict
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
  description: The run ids that have a backup.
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
