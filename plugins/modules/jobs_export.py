#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: jobs_export
short_description: Copy the failed jobs of Sidekiq, BullMQ, RQ, Oban and others to a file
version_added: 1.2.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.jobs
  - outage.recovery.queues
  - outage.recovery.queues.all_queues
  - outage.recovery.queues.filters
  - outage.recovery.queues.export
description:
  - Writes one JSON object a line, and leaves the jobs where they are. It needs O(queues) or O(all_queues).
  - A line has C(queue), C(source), C(message_id), C(actor_name), C(error), C(died_at), C(replays), C(headers),
    C(properties) and C(body_base64). If the body is JSON it also has C(message), whose numbers keep every digit.
seealso:
  - module: outage.recovery.jobs_info
"""

EXAMPLES = r"""
- name: Keep the failed jobs of one class
  outage.recovery.jobs_export:
    url: redis://cache/0
    all_queues: true
    actor_names: [ChargeJob]
    dest: /var/tmp/charges.jsonl
"""

RETURN = r"""
exported:
  description: Jobs in the file.
  type: int
  returned: success
  sample: 10
excluded:
  description: Jobs that passed the filters and are not in the file, by reason.
  type: dict
  returned: success
  sample: {}
remaining:
  description: Jobs that O(limit) or O(deadline) kept out of the file. Null if they were not counted.
  type: int
  returned: success
  sample: 0
stopped:
  description: Null if nothing stopped the task, else V(limit) or V(deadline).
  type: str
  returned: success
  sample: limit
dest:
  description: The file.
  type: str
  returned: success
  sample: /var/tmp/charges.jsonl
"""

from functools import partial

from ..module_utils._common.typed_options import run_typed_module
from ..module_utils._jobs_connect import connect
from ..module_utils._jobs_options import JobsExport
from ..module_utils._queues.operations import export


def main() -> None:
    run_typed_module(partial(export, connect), JobsExport)


if __name__ == "__main__":
    main()
