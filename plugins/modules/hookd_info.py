#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hookd_info
short_description: Show the backlog, holds and blocks of hookd's routes
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
  - outage.recovery.hookd
description:
  - Reads hookd's state directory without locking or changing it, whether or not hookd runs.
"""

EXAMPLES = r"""
- name: Wait until the route has drained
  outage.recovery.hookd_info:
  register: hookd
  until: hookd.routes.mine.pending == 0
  retries: 30
"""

RETURN = r"""
exists:
  description: Whether the state directory exists.
  type: bool
  returned: success
running:
  description: Whether hookd is running on it.
  type: bool
  returned: success
routes:
  description: By name. C(records) are the ledger's records that block, C(journal) is another directory that the route
    drains, and C(configured) is V(false) for a route that hookd's configuration no longer has. The other keys are
    those of M(outage.recovery.journal_info), M(outage.recovery.ledger_info) and M(outage.recovery.hookd_route).
  type: dict
  returned: success
  sample:
    notify:
      {configured: true, idempotent: false, journal: null, ledger: /var/lib/hookd/notify/ledger, held: false,
       held_by: [], blocked: false, blocked_by: [], records: [], pending: 3, damaged: 0, quarantined: 0, causes: [],
       oldest: "2026-12-24T03:01:00Z", newest: "2026-12-24T03:04:00Z"}
"""

from ..module_utils._common.module import run_module
from ..module_utils._hookd.info import describe_hookd
from ..module_utils._hookd.state import state_options


def main() -> None:
    run_module(lambda params, check_mode: describe_hookd(params["state_dir"]), state_options(), filters=("state_dir",))


if __name__ == "__main__":
    main()
