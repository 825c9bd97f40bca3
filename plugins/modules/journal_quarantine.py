#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: journal_quarantine
short_description: Set journal entries aside, or put them back
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.journal
  - outage.recovery.journal.filters
  - outage.recovery.journal.lock
description:
  - Moves entries between a journal and its C(quarantine/) directory, where no replay sends them.
  - Damaged bytes are never put back. They stay in C(quarantine/records.ndjson) until a person removes them.
options:
  state:
    description: V(present) sets the selected entries aside. V(absent) puts the selected entries back.
    type: str
    choices: [present, absent]
    default: present
  held_back_only:
    description: Select only what a replay holds back, which is C(convos) mines of a whole project and hookd's webhooks.
    type: bool
    default: false
    version_added: 1.1.0
  reason:
    description: Stored with each entry that is set aside, and in the journal's audit trail, the file C(.audit).
    type: str
    default: set aside by an operator
  operator:
    description: Who does this, for the audit trail. The default is C(user@host), with the user behind sudo.
    type: str
    version_added: 1.1.0
  cause:
    description:
      - With O(state=absent), put back only the entries that were set aside for this cause.
      - Give it exactly as M(outage.recovery.journal_info) lists it in C(causes).
    type: str
    version_added: 1.1.0
"""

EXAMPLES = r"""
- name: Keep a retired project from being mined
  outage.recovery.journal_quarantine:
    path: /home/app/.mempalace/pending
    match: {dir: /srv/retired/*}
    reason: the project was deleted

- name: Put everything back, now that the receiver is mended
  outage.recovery.journal_quarantine:
    path: /home/app/.mempalace/pending
    state: absent
"""

RETURN = r"""
moved:
  description: Entries that were set aside or put back.
  type: int
  returned: success
"""

from ..module_utils._common.module import run_module
from ..module_utils._journal.moving import DEFAULT_REASON, move
from ..module_utils._journal.selecting.selection import FILE_OPTIONS, FILTERS, journal_options


def main() -> None:
    options = {
        **journal_options(held_back=False),
        "held_back_only": {"type": "bool", "default": False},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "reason": {"type": "str", "default": DEFAULT_REASON},
        "operator": {"type": "str"},
        "cause": {"type": "str"},
        "lock_timeout": {"type": "float", "default": 30},
    }
    run_module(move, options, filters=("path", "cause", *FILE_OPTIONS, *FILTERS))


if __name__ == "__main__":
    main()
