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
  - hookd counts a large backlog in its spare time, and this module parses only the files that have changed since.
options:
  samples:
    description: Show this many of each route's waiting requests, and as many of its quarantined ones. At most 100.
    type: int
    default: 0
    version_added: 1.1.0
  payloads:
    description: Include the samples' bodies, and a webhook's path, query and headers. They can hold secrets.
    type: bool
    default: false
    version_added: 1.1.0
"""

EXAMPLES = r"""
- name: Wait until the route has drained
  outage.recovery.hookd_info:
  register: hookd
  until: hookd.routes.mine.pending == 0
  retries: 30

- name: See what is in the routes' quarantines, and why
  outage.recovery.hookd_info:
    samples: 10
    payloads: true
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
  description:
    - By name. C(mode) is V(json) or V(webhook), C(journal) is another directory that the route drains, and
      C(configured) is V(false) for a route that hookd's configuration no longer has.
    - C(stalled) is V(true) if the route has made no progress on its backlog for its C(stalled_after).
    - C(records) are the ledger's records that block. A C(refused) one was not processed, and hookd still tries it.
    - With O(samples), C(samples) has the lists C(pending) and C(quarantined). A request has C(id), C(received),
      C(bytes) and C(idempotency_key), in the quarantine its C(reason), and as a webhook its C(method) and C(event).
    - O(payloads) adds C(body). A webhook gets C(path), C(query), C(headers), and the first 64 KiB as C(body) or, if
      that is not UTF-8, as C(body_base64). C(truncated) says whether there is more.
    - The other keys are those of M(outage.recovery.journal_info), M(outage.recovery.ledger_info) and
      M(outage.recovery.hookd_route).
  type: dict
  returned: success
  sample:
    notify:
      {configured: true, idempotent: false, journal: null, ledger: /var/lib/hookd/notify/ledger, held: false,
       held_by: [], blocked: false, blocked_by: [], records: [], pending: 3, damaged: 0, quarantined: 0, causes: [],
       unrecognised: 0, unrecognised_files: [], parent_exists: true,
       mode: json, stalled: false, oldest: "2026-12-24T03:01:00Z", newest: "2026-12-24T03:04:00Z"}
"""

from ..module_utils._common.module import run_module
from ..module_utils._hookd.info import describe_hookd
from ..module_utils._hookd.state import state_options


def main() -> None:
    options = {
        **state_options(),
        "samples": {"type": "int", "default": 0},
        "payloads": {"type": "bool", "default": False},
    }
    run_module(
        lambda params, check_mode: describe_hookd(params["state_dir"], params["samples"], params["payloads"]),
        options,
        filters=("state_dir",),
    )


if __name__ == "__main__":
    main()
