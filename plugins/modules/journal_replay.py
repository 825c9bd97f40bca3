#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: journal_replay
short_description: Send what is waiting in a journal
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.journal
  - outage.recovery.journal.filters
  - outage.recovery.journal.held_back
  - outage.recovery.journal.lock
  - outage.recovery.long_run
  - outage.recovery.receiver
description:
  - Tries each waiting entry once, oldest first, with those that failed before behind the rest.
  - The mines of one directory keep their order. While one of them fails, the later ones wait.
  - Accepted entries are removed. Rejected entries and damaged bytes go to C(quarantine/). All others stay.
  - Adopts the claims of replays that were killed, and leaves those of running ones alone.
  - Delivery is at least once. A kill repeats at most O(concurrency) entries.
  - Without O(receiver), it posts to the palace daemon at E(PALACE_DAEMON_URL) with E(PALACE_API_KEY).
  - It fails if it made two or more attempts and the receiver rejected them all.
  - If the journal cannot be read in a sixth of O(deadline), it is read and sent in parts. Entries are then merged and
    ordered within each part, and the next run goes on where this one stopped.
  - Check mode gives the counts that the real run would have if the receiver accepted everything and O(deadline) was
    never reached.
options:
  operator:
    description:
      - Who does this, for the journal's audit trail, the file C(.audit).
      - The default is C(user@host), with the user behind sudo.
    type: str
    version_added: 1.1.0
  reason:
    description: Why, for the audit trail.
    type: str
    version_added: 1.1.0
  dedupe_by:
    description:
      - Entries that have these fields and are equal in them are sent once, as the newest of them. V([]) merges none.
      - By default, entries are merged if they have C(dir), C(wing) and C(mode) and are equal in all but C(ts).
    type: list
    elements: str
  concurrency:
    description: How many attempts run at once, up to 256. The palace daemon mines one request at a time.
    type: int
    default: 1
"""

EXAMPLES = r"""
- name: Drain the journal into the palace
  outage.recovery.journal_replay:
    path: /home/app/.mempalace/pending
    receiver:
      type: palace
      url: http://palace:8085
      api_key: "{{ palace_api_key }}"

- name: Send one wing's last two hours to a webhook, gently
  outage.recovery.journal_replay:
    path: /home/app/.mempalace/pending
    match: {wing: atlas}
    queued_after: 2h
    receiver: {type: http, url: "https://hooks.example.com/mine"}
    concurrency: 4
    rate: 10
    deadline: 300
"""

RETURN = r"""
found:
  description: Entries in the journal at the start. It equals RV(succeeded) + RV(merged) + RV(rejected) + RV(remaining).
  type: int
  returned: success
attempted:
  description: Attempts that were made. O(limit) and O(rate) count these.
  type: int
  returned: success
succeeded:
  description: Attempts that were accepted.
  type: int
  returned: success
failures:
  description: Attempts that were not.
  type: int
  returned: success
causes:
  description: The failed attempts, grouped by cause, with one example of each.
  type: list
  elements: dict
  returned: success
  sample: [{cause: HTTP 503, outcome: not_taken, count: 5, detail: "http://palace:8085: backend down"}]
merged:
  description: Further entries that the accepted attempts stood for.
  type: int
  returned: success
rejected:
  description: Entries that went to the quarantine.
  type: int
  returned: success
damaged:
  description: Unreadable pieces that went to the quarantine.
  type: int
  returned: success
quarantined:
  description: RV(rejected) + RV(damaged).
  type: int
  returned: success
remaining:
  description: Entries of RV(found) that are still in the journal. What was written during the run is not counted.
  type: int
  returned: success
excluded:
  description: The part of RV(remaining) that the filters did not select.
  type: int
  returned: success
unread:
  description:
    - The part of RV(remaining) that there was no time to parse before O(deadline).
    - Each such line is counted as one entry, whatever the filters would say of it.
  type: int
  returned: success
  version_added: 1.1.0
held_back:
  description: The part of RV(remaining) that a replay does not send without O(include_project_mines).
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
files_drained:
  description: Files that were emptied and removed.
  type: int
  returned: success
stopped:
  description: Null if it ran to the end, else V(limit), V(deadline), V(receiver), or V(blocked) by another run.
  type: str
  returned: success
"""

from ..module_utils._common.module import raw_params, run_module
from ..module_utils._journal.options import replay_options
from ..module_utils._journal.replay import replay
from ..module_utils._journal.selecting.selection import FILE_OPTIONS, FILTERS


def main() -> None:
    run_module(replay, replay_options(raw_params()), filters=("path", "receiver", "dedupe_by", *FILE_OPTIONS, *FILTERS))


if __name__ == "__main__":
    main()
