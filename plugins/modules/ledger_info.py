#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ledger_info
short_description: Show a ledger's records and what blocks it
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
  - outage.recovery.ledger
description:
  - Reads a ledger without touching its lock, so it is safe while the owner runs.
  - A C(dispatching) record is in flight while some process holds the lock. Otherwise it was interrupted, and blocks.
  - In the ledger of a hookd route, each record also shows the request that it stands for.
options:
  ids:
    description: List only the records with these ids. Quote an id that looks like a number or a time.
    type: list
    elements: str
  states:
    description: List only the records in these states.
    type: list
    elements: str
    choices: [queued, cc, dispatching, delivered, uncertain]
  max_records:
    description: List at most this many records.
    type: int
    default: 100
  payloads:
    description: Include the bodies of a hookd route's requests.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: See what blocks the ledger
  outage.recovery.ledger_info:
    path: /var/lib/wake/state
    states: [uncertain, dispatching]
  register: ledger

- name: See which request a hookd route is in doubt about
  outage.recovery.ledger_info:
    path: /var/lib/hookd/notify/ledger
    payloads: true
"""

RETURN = r"""
exists:
  description: Whether the file exists.
  type: bool
  returned: success
parent_exists:
  description: If V(false), the path is probably wrong, and the counts say nothing.
  type: bool
  returned: success
counts:
  description: The records in each state, whatever the filters.
  type: dict
  returned: success
  sample: {queued: 2, cc: 1, dispatching: 1, delivered: 1, uncertain: 1}
blocked:
  description: Whether an uncertain or interrupted record blocks dispatch.
  type: bool
  returned: success
blocked_by:
  description: The ids that block. At most 100, or O(max_records) if that is more.
  type: list
  elements: str
  returned: success
oldest:
  description: The oldest stamp of a record that is neither C(delivered) nor C(cc), or null.
  type: str
  returned: success
matched:
  description: The records that the filters select.
  type: int
  returned: success
records:
  description:
    - The first of those, the ones that block before the rest.
    - C(stamp) is what O(outage.recovery.ledger_resolve#module:expected_stamp) takes.
    - On a hookd route each also has C(request), with C(route), C(received), C(bytes), C(idempotency_key) and, with
      O(payloads), C(body).
  type: list
  elements: dict
  returned: success
  sample:
    - {id: b2, state: uncertain, stamp: "2026-12-24T03:01:00Z", attempt: 1, rc: 7, redelivered: false,
       interrupted: false}
locked_by:
  description: The process that holds the lock, or null.
  type: dict
  returned: success
  sample: {pid: 812, name: nova-wake}
"""

from typing import Any

from ..module_utils._common.module import run_module
from ..module_utils._hookd.info import with_requests
from ..module_utils._ledger.info import describe_ledger, observe_ledger
from ..module_utils._ledger.record import STATES
from ..module_utils._ledger.store import ledger_options


def describe(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    seen = observe_ledger(params["path"], params["prefix"])
    result = describe_ledger(seen, params["ids"], params["states"], params["max_records"])
    return with_requests(result, params["path"], params["payloads"])


def main() -> None:
    options = {
        **ledger_options(writes=False),
        "ids": {"type": "list", "elements": "str"},
        "states": {"type": "list", "elements": "str", "choices": list(STATES)},
        "max_records": {"type": "int", "default": 100},
        "payloads": {"type": "bool", "default": False},
    }
    run_module(describe, options, filters=("path", "ids", "states"))


if __name__ == "__main__":
    main()
