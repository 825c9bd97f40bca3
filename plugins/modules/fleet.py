#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: fleet
short_description: Run one step of the roles survey, gate, recover, flush and restore
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
description:
  - The roles are made of these steps. Include a role instead of calling them, since they can change in any release.
  - A step runs on the controller. It reads the C(recovery_*) variables itself, so that no secret is in a task's
    arguments, and calls the collection's other modules on the host.
options:
  role:
    description: Whose step it is.
    type: str
    required: true
    choices: [survey, recover, flush, restore, gate]
  step:
    description: The step. The roles' task files show them in their order.
    type: str
    required: true
  stores:
    description: The tags of the kinds of store that the step V(survey) takes in. The default is all kinds.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Survey this host's stores
  outage.recovery.fleet:
    role: survey
    step: survey
"""

RETURN = r"""
hosts:
  description: The hosts that go next.
  type: list
  elements: str
  returned: from the steps that choose hosts
failures:
  description: Maps each host that fails the run to the reason.
  type: dict
  returned: from the step V(report)
table:
  description: The summary that the role prints.
  type: str
  returned: from the step V(report)
files:
  description: The paths of the reports, under C(json), C(xml), C(html), C(md) and C(prom).
  type: dict
  returned: from the step V(report)
"""
