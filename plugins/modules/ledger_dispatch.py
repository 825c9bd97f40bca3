#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ledger_dispatch
short_description: Send a ledger's queued ids
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.ledger
  - outage.recovery.ledger.writer
  - outage.recovery.long_run
  - outage.recovery.receiver
description:
  - Sends queued ids to O(receiver), which is required, by stamp and then by id.
  - C(dispatching) is durable before each send, so no kill makes an id go twice or count as delivered without proof.
  - A rejected or unknown outcome makes the ids C(uncertain). Any such record stops all dispatch, with a warning and
    C(stopped=blocked), until M(outage.recovery.ledger_resolve) settles it.
  - While the receiver fails its O(receiver.health) check, nothing is sent and the ids stay C(queued).
  - Check mode gives the counts that the real run would have if the receiver accepted everything.
options:
  batch_size:
    description: How many ids one command gets, up to 1000. Other receivers get one id at a time.
    type: int
    default: 20
  idempotent:
    description:
      - Declares that a repeat does the receiver no harm. An interrupted first attempt is then retried once, unasked.
      - An attempt that failed is never retried, nor is a second attempt.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Dispatch, with `--` so that no id is read as a flag
  outage.recovery.ledger_dispatch:
    path: /var/lib/wake/state
    receiver:
      type: command
      argv: [/usr/local/bin/on-note, --]
  register: dispatch
  failed_when: dispatch is failed or dispatch.blocked
"""

RETURN = r"""
delivered:
  description: Ids that were delivered.
  type: int
  returned: success
uncertain:
  description: Records that are C(uncertain) afterwards.
  type: int
  returned: success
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
causes:
  description: The failed attempts, grouped by cause, with one example of each.
  type: list
  elements: dict
  returned: success
  sample: [{cause: HTTP 503, outcome: not_taken, count: 5, detail: "http://palace:8085: backend down"}]
stopped:
  description: Null if it ran to the end, else V(limit), V(deadline), V(receiver) or V(blocked).
  type: str
  returned: success
"""

from ..module_utils._common.module import raw_params, run_module
from ..module_utils._ledger.dispatch import dispatch
from ..module_utils._ledger.options import dispatch_options


def main() -> None:
    run_module(dispatch, dispatch_options(raw_params()), filters=("path",))


if __name__ == "__main__":
    main()
