#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ledger_service
short_description: Stop the service that holds a ledger's lock, and start it again
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.ledger
description:
  - Before it stops a systemd service, it makes the empty file C(<path>.stopped-by-recover). So any later run knows
    that the service is to be started, however this one ends.
  - A service that was not running is never started.
options:
  service:
    description: The systemd unit.
    type: str
    required: true
  state:
    description: What to do.
    type: str
    required: true
    choices:
      stopped: Stop it, once it has no id in flight.
      resumed: Start it, if this module stopped it.
  timeout:
    description: Seconds to wait for ids in flight. After that the task fails, and the service goes on running.
    type: float
    default: 60
"""

EXAMPLES = r"""
- name: Resolve an id while the ledger's owner is stopped
  block:
    - name: Stop it
      outage.recovery.ledger_service: {path: /var/lib/wake/state, service: wake, state: stopped}
    - name: Resolve
      outage.recovery.ledger_resolve: {path: /var/lib/wake/state, ids: [b2], resolution: dismiss, reason: obsolete}
  always:
    - name: Start it again
      outage.recovery.ledger_service: {path: /var/lib/wake/state, service: wake, state: resumed}
"""

RETURN = r"""
stopped_by_recover:
  description: Whether V(resumed) would now start the service.
  type: bool
  returned: success
"""

from ..module_utils._common.module import run_module
from ..module_utils._ledger.service import set_service
from ..module_utils._ledger.store import ledger_options


def main() -> None:
    options = {
        **ledger_options(writes=False),
        "service": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["stopped", "resumed"], "required": True},
        "timeout": {"type": "float", "default": 60},
    }
    run_module(set_service, options, filters=("path", "service"))


if __name__ == "__main__":
    main()
