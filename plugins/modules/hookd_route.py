#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hookd_route
short_description: Hold hookd's routes, or let them run
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.hookd
description:
  - A held route goes on accepting hooks and delivers none. The task returns once what was in flight has ended.
  - Each O(owner) has a hold of its own, and a route runs when it has none. Holds survive a restart of hookd.
  - It works on the state directory, so hookd need not be running.
options:
  name:
    description: The routes. Left out, it selects all.
    type: list
    elements: str
  state:
    description: V(held) places the hold of O(owner). V(running) releases it, and warns of other owners' holds.
    type: str
    choices: [held, running]
    required: true
  owner:
    description: Whose hold it is.
    type: str
    default: operator
  timeout:
    description: Seconds to wait for what is in flight. After that the task fails, and the hold stays.
    type: float
    default: 660
"""

EXAMPLES = r"""
- name: Stop delivering while the palace is migrated
  outage.recovery.hookd_route:
    name: mine
    state: held
    owner: migration

- name: Go on
  outage.recovery.hookd_route:
    name: mine
    state: running
    owner: migration
"""

RETURN = r"""
routes:
  description: The selected routes afterwards, by name.
  type: dict
  returned: success
  sample: {mine: {held: true, held_by: [migration]}}
"""

from ..module_utils._common.module import run_module
from ..module_utils._hookd.holds import set_routes
from ..module_utils._hookd.state import state_options


def main() -> None:
    options = {
        **state_options(),
        "name": {"type": "list", "elements": "str"},
        "state": {"type": "str", "choices": ["held", "running"], "required": True},
        "owner": {"type": "str", "default": "operator"},
        "timeout": {"type": "float", "default": 660},
    }
    run_module(set_routes, options, filters=("state_dir", "name", "owner"))


if __name__ == "__main__":
    main()
