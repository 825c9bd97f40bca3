#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: journal_enqueue
short_description: Add requests to a journal
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes
  - outage.recovery.journal
description:
  - Appends requests to today's file as the journal's owner does, and fsyncs it. A missing directory is created.
  - A request that is already waiting, equal in all but C(ts), is not added again. One that is being sent is.
options:
  requests:
    description: The requests, each at most 4 MiB as JSON. One without C(ts) gets the present time.
    type: list
    elements: dict
    required: true
  required_fields:
    description:
      - Fields that every request must have. If one lacks any, nothing is enqueued.
      - The default suits MemPalace. V([]) takes any JSON object.
    type: list
    elements: str
    default: [dir, wing, mode]
  dedupe_by:
    description: Compare only these fields to tell whether a request is waiting. V([]) adds every request, on every run.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Have a directory mined when the palace is back
  outage.recovery.journal_enqueue:
    path: /home/app/.mempalace/pending
    requests:
      - {dir: /srv/notes/a, wing: atlas, mode: convos}

- name: Add an event that is no mine
  outage.recovery.journal_enqueue:
    path: /var/spool/orders
    required_fields: []
    requests:
      - {event: order.paid, order: 8}
"""

RETURN = r"""
enqueued:
  description: Requests that were added.
  type: int
  returned: success
already_waiting:
  description: Requests that were not added, because an equal one is waiting.
  type: int
  returned: success
"""

from ..module_utils._common.module import run_module
from ..module_utils._journal.enqueue import enqueue
from ..module_utils._journal.formats.entry import TARGET_FIELDS
from ..module_utils._journal.selecting.selection import FILE_OPTIONS, journal_options


def main() -> None:
    options = {
        **journal_options(filters=False),
        "requests": {"type": "list", "elements": "dict", "required": True},
        "required_fields": {"type": "list", "elements": "str", "default": list(TARGET_FIELDS)},
        "dedupe_by": {"type": "list", "elements": "str"},
    }
    run_module(enqueue, options, filters=("path", "requests", "dedupe_by", *FILE_OPTIONS))


if __name__ == "__main__":
    main()
