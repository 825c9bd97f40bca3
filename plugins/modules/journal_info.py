#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: journal_info
short_description: Count what is waiting in a journal
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
  - outage.recovery.journal
  - outage.recovery.journal.filters
  - outage.recovery.journal.held_back
description:
  - Reads a journal without locking or changing it, so it is safe while writers and replays run.
options:
  group_by:
    description: Fields to count the pending entries by.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: See what is waiting, by wing
  outage.recovery.journal_info:
    path: /home/app/.mempalace/pending
    group_by: [wing]
  register: journal

- name: Count rotated files and subdirectories too, but not those that are done
  outage.recovery.journal_info:
    path: /var/spool/orders
    files: ["**/*.jsonl", "**/*.jsonl.*"]
    ignore_files: [done]
"""

RETURN = r"""
exists:
  description: Whether the directory exists.
  type: bool
  returned: success
parent_exists:
  description: If V(false), the path is probably wrong, and the counts say nothing.
  type: bool
  returned: success
pending:
  description: Entries that are not delivered yet, stranded and claimed ones included.
  type: int
  returned: success
distinct:
  description: The sends that a replay needs for them, once equal entries are merged.
  type: int
  returned: success
stranded:
  description: Entries in the claims of replays that were killed. The next replay adopts them.
  type: int
  returned: success
claimed:
  description: Entries in the claims of replays that are running.
  type: int
  returned: success
damaged:
  description: Unreadable pieces that the next replay will set aside. The filters do not apply to them.
  type: int
  returned: success
quarantined:
  description: Entries and damaged pieces in the quarantine. With a filter, only entries that match.
  type: int
  returned: success
causes:
  description: Why they are in the quarantine.
  type: list
  elements: dict
  returned: success
  sample: [{cause: "rejected: HTTP 422", count: 2}]
oldest:
  description: The time of the oldest pending entry, or null.
  type: str
  returned: success
  sample: "2026-12-22T03:01:00Z"
newest:
  description: The time of the newest pending entry, or null.
  type: str
  returned: success
  sample: "2026-12-22T05:40:00Z"
groups:
  description: The 50 largest groups.
  type: list
  elements: dict
  returned: success
  sample: [{key: {wing: atlas}, count: 8, oldest: "2026-12-22T03:01:00Z"}]
held_back:
  description: The part of RV(pending) that a replay does not send without O(include_project_mines).
  type: int
  returned: success
  version_added: 1.1.0
held_back_causes:
  description: Why, and what can be done about it.
  type: list
  elements: dict
  returned: success
  version_added: 1.1.0
  sample: [{cause: A convos mine of a whole directory..., count: 2}]
unrecognised:
  description:
    - Files in or below the directory that may hold data and are not read. Their entries are in no count.
    - Empty and hidden files, notes such as a README, and lock files are not among them.
  type: int
  returned: success
  version_added: 1.1.0
unrecognised_files:
  description: The first 50 of them. Add each to O(files) or to O(ignore_files).
  type: list
  elements: str
  returned: success
  version_added: 1.1.0
  sample: [events.jsonl.1]
stranger_files:
  description:
    - The first 50 files that a wildcard selects, but whose names do not fit the journal.
    - They count in RV(unrecognised), and are not read unless O(files) names them.
  type: list
  elements: str
  returned: success
  version_added: 1.1.0
  sample: [audit.jsonl]
similar_directory:
  description: If the directory does not exist, one of similar name beside it that holds journal files. Else null.
  type: str
  returned: success
  version_added: 1.1.0
locked_by:
  description: The run of this collection that has files claimed, or null.
  type: dict
  returned: success
  sample: {pid: 812, name: python3}
"""

from ..module_utils._common.module import run_module
from ..module_utils._journal.info import describe_journal
from ..module_utils._journal.selecting.selection import FILE_OPTIONS, FILTERS, Selection, journal_options


def main() -> None:
    run_module(
        lambda params, check_mode: describe_journal(params["path"], Selection(params), params["group_by"]),
        {**journal_options(), "group_by": {"type": "list", "elements": "str", "default": []}},
        filters=("path", *FILE_OPTIONS, *FILTERS),
    )


if __name__ == "__main__":
    main()
