#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ledger_resolve
short_description: Settle a ledger's uncertain ids
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.ledger
  - outage.recovery.ledger.writer
  - outage.recovery.long_run
  - outage.recovery.receiver
description:
  - Records what became of uncertain ids, and appends who, when and why to C(<path>.audit.jsonl).
  - An id that is C(delivered), or already in the state asked for, is no change. An unknown id, or one in another
    state, is an error, and then nothing is changed.
  - V(requeue) and V(redeliver) send an id again only once, however often the task runs. If it fails again, it is left,
    and RV(failed_again) has the stamp to give as O(expected_stamp).
  - While a command that a killed run or a killed owner left behind is still sending an id, that id is not queued or
    sent again.
  - Check mode neither probes nor sends, and counts every id as resolved.
options:
  ids:
    description: The ids. Quote one that looks like a number or a time. Give this or O(all_uncertain).
    type: list
    elements: str
  all_uncertain:
    description: Resolve every record that is uncertain or interrupted.
    type: bool
    default: false
  resolution:
    description: What to do about them.
    type: str
    required: true
    choices:
      delivered: They did arrive.
      requeue: They did not. Send them in their turn, which is before the ids that were never sent.
      redeliver: Send them now through O(receiver), one by one. On a hookd route this means V(requeue).
      dismiss: Never send them. They become C(cc).
      probe: Ask O(probe) about each one.
  reason:
    description: How you know, for the audit file.
    type: str
    required: true
  operator:
    description: Who decided, for the audit file. The default is the user and host that the module runs as and on.
    type: str
  expected_stamp:
    description:
      - Fail unless each uncertain id has this stamp, which M(outage.recovery.ledger_info) shows as C(stamp).
      - V(requeue) and V(redeliver) need it for an id that has failed again since such a decision.
    type: raw
    version_added: 1.1.0
  probe:
    description:
      - A list is a program with its arguments, to which the id is appended. Exit 0 means arrived, and exit 1 means not.
      - A string is a URL to GET, with the id in place of C({id}) or else appended. 200 means arrived, 404 not.
      - Any other answer leaves the id uncertain, as does exit 1 with a Python traceback.
      - An id that did not arrive is queued. It stays uncertain if the probe confirms none of the three ids that were
        delivered last, which is what a wrong URL or a broken script does.
      - A mapping has C(argv) or C(url), and optionally C(timeout) (30 seconds), C(headers), C(validate_certs),
        C(ca_path), C(client_cert) and C(client_key).
    type: raw
  probe_secret_headers:
    description: Request headers for a URL probe, with values that are masked in results and logs.
    type: dict
"""

EXAMPLES = r"""
- name: Record that two notes did arrive
  outage.recovery.ledger_resolve:
    path: /var/lib/wake/state
    ids: [b2, c3]
    resolution: delivered
    reason: both are in the receiver's log

- name: Send one again, if its latest failure is still the one that you looked into
  outage.recovery.ledger_resolve:
    path: /var/lib/wake/state
    ids: [b2]
    resolution: redeliver
    expected_stamp: "2026-12-24T03:01:00Z"
    receiver: {type: command, argv: [/usr/local/bin/on-note, --]}
    reason: the receiver crashed before it did anything

- name: Ask the receiver about all that is in doubt
  outage.recovery.ledger_resolve:
    path: /var/lib/wake/state
    all_uncertain: true
    resolution: probe
    probe: https://notes.example.com/seen/{id}
    reason: the receiver lists what it has seen
"""

RETURN = r"""
resolved:
  description: The ids that this run settled.
  type: list
  elements: str
  returned: success
unresolved:
  description: The selected ids that are still uncertain.
  type: list
  elements: str
  returned: success
excluded:
  description: The part of RV(unresolved) that was left on purpose, by reason.
  type: dict
  returned: success
  version_added: 1.2.0
  sample: {failed_again: 1}
failed_again:
  description: The first 100 ids that were left because they have failed again since a V(requeue) or V(redeliver).
  type: list
  elements: dict
  returned: success
  version_added: 1.2.0
  sample: [{id: b2, stamp: "2026-12-24T03:31:00Z"}]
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
  description: Null if it ran to the end, else V(limit), V(deadline) or V(receiver).
  type: str
  returned: success
"""

from ..module_utils._common.module import raw_params, run_module
from ..module_utils._ledger.options import resolve_options
from ..module_utils._ledger.resolve import resolve


def main() -> None:
    run_module(resolve, resolve_options(raw_params()), filters=("path", "ids", "expected_stamp"))


if __name__ == "__main__":
    main()
