#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: rabbitmq_export
short_description: Copy RabbitMQ dead letters to a file
version_added: 1.1.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.rabbitmq
  - outage.recovery.queues
  - outage.recovery.queues.all_queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.export
description:
  - Writes one JSON object a line, and leaves the messages where they are, in order.
  - A line has C(queue), C(source), C(message_id), C(actor_name), C(error), C(died_at), C(replays), C(headers),
    C(properties) and C(body_base64). If the body is JSON it also has C(message), whose numbers keep every digit.
attributes:
  diff_mode:
    support: none
seealso:
  - module: outage.recovery.rabbitmq_info
"""

EXAMPLES = r"""
- name: Keep the dead letters of one actor
  outage.recovery.rabbitmq_export:
    url: "{{ vault_rabbitmq_url }}"
    queues: [billing]
    actor_names: [charge]
    dest: /var/tmp/billing.jsonl
"""

RETURN = r"""
exported:
  description: Messages in the file.
  type: int
  returned: success
  sample: 10
excluded:
  description: Always empty, since an export leaves out only what the filters do not select.
  type: dict
  returned: success
  sample: {}
remaining:
  description: Messages left out because of O(limit). Null after O(deadline), since they were not counted.
  type: int
  returned: success
  sample: 0
stopped:
  description: V(limit), V(deadline), or null if all messages were written.
  type: str
  returned: success
  sample: limit
dest:
  description: The file.
  type: str
  returned: success
  sample: /var/tmp/billing.jsonl
"""

from functools import partial

from ..module_utils._queues.operations import export
from ..module_utils._rabbitmq.driver import RabbitmqDriver
from ..module_utils._rabbitmq.options import RabbitmqExport, run_rabbitmq_module


def main() -> None:
    run_rabbitmq_module(partial(export, RabbitmqDriver), RabbitmqExport)


if __name__ == "__main__":
    main()
