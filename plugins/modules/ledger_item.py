#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ledger_item
short_description: Queue ids in a ledger, or remove their records
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.ledger
  - outage.recovery.ledger.writer
description:
  - Adds and removes records. If one id cannot be changed as asked, none is.
options:
  ids:
    description: The ids. Quote one that looks like a number or a time.
    type: list
    elements: str
    required: true
  state:
    description: What to make of them.
    type: str
    default: queued
    choices:
      queued: Have them dispatched. An id that has a record, in any state, is never queued again.
      cc: Never send them. This also takes a C(queued) id out of the queue.
      absent: Remove C(delivered) and C(cc) records. They stay unless O(allow_resend=true).
  allow_resend:
    description:
      - Lets O(state=absent) remove records. A record is all that keeps its id from being sent again, so give this only
        for ids that the ledger's owner no longer lists, and that no task queues.
    type: bool
    default: false
    version_added: 1.2.0
"""

EXAMPLES = r"""
- name: Queue two notes
  outage.recovery.ledger_item:
    path: /var/lib/wake/state
    ids: [g7, "0123"]
"""

RETURN = r"""
updated:
  description: Records that were added, changed or removed.
  type: int
  returned: success
excluded:
  description: Records that were left, by reason. C(could_be_resent) counts those that only O(allow_resend) removes.
  type: dict
  returned: success
  version_added: 1.2.0
  sample: {could_be_resent: 2}
recovered:
  description: Interrupted records that became C(uncertain).
  type: int
  returned: success
remaining:
  description: Records that are C(queued) afterwards.
  type: int
  returned: success
blocked:
  description: Whether an C(uncertain) record blocks dispatch afterwards.
  type: bool
  returned: success
blocked_by:
  description: The first 100 ids that block.
  type: list
  elements: str
  returned: success
"""

from ..module_utils._common.module import run_module
from ..module_utils._ledger.items import set_items
from ..module_utils._ledger.store import ledger_options


def main() -> None:
    options = {
        **ledger_options(),
        "ids": {"type": "list", "elements": "str", "required": True},
        "state": {"type": "str", "choices": ["queued", "cc", "absent"], "default": "queued"},
        "allow_resend": {"type": "bool", "default": False},
    }
    run_module(set_items, options, filters=("path", "ids"))


if __name__ == "__main__":
    main()
