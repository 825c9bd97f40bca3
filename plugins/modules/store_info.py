#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: store_info
short_description: Read a host's journals, ledgers, routes and databases in one call
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
description:
  - Gives the backlog of journals, ledgers, hookd's routes and PGMQ databases in the same words. The playbooks use it.
  - A store that cannot be read does not fail the task. It has an C(error), and then its counts mean nothing.
options:
  journals:
    description: The journals, with the options of M(outage.recovery.journal_info).
    type: list
    elements: dict
    default: []
    suboptions:
      path:
        description: The journal's directory.
        type: path
        required: true
      match:
        description: Only entries with these values.
        type: dict
      queued_after:
        description: Only entries from this time on.
        type: raw
      queued_before:
        description: Only entries before this time.
        type: raw
      search:
        description: Only entries that have this text.
        type: str
        version_added: 1.2.0
      files:
        description: Patterns of the files to read.
        type: list
        elements: str
        default: ["*.jsonl"]
        version_added: 1.1.0
      ignore_files:
        description: Patterns of the files to leave alone.
        type: list
        elements: str
        default: []
        version_added: 1.1.0
      include_project_mines:
        description: Do not count mines of a whole project as held back.
        type: bool
        default: false
        version_added: 1.1.0
      must_exist:
        description: Whether it is an error if it does not exist. Otherwise its reading says C(absent).
          Left out, it is an error only beside a directory of similar name that holds journal files.
        type: bool
        version_added: 1.1.0
  ledgers:
    description: The ledgers.
    type: list
    elements: dict
    default: []
    suboptions:
      path:
        description: The state file.
        type: path
        required: true
      prefix:
        description: What the keys of its records start with.
        type: str
        default: "serve:"
      must_exist:
        description: Whether it is an error if it does not exist. Otherwise its reading says C(absent).
        type: bool
        version_added: 1.1.0
  hookd:
    description: hookd's state directory.
    type: path
  databases:
    description:
      - A JSON list with the connection options and filters of M(outage.recovery.pgmq_info) for each database.
      - It is never logged. Pass it as text, since Ansible would mask each value of a list all over the result.
    type: json
  entries:
    description: The roles' own way to ask, for any kind of store. It can change in any release.
    type: json
    version_added: 1.1.0
"""

EXAMPLES = r"""
- name: Read everything on this host
  outage.recovery.store_info:
    journals: [{path: /home/app/.mempalace/pending}]
    ledgers: [{path: /var/lib/wake/state}]
    hookd: /var/lib/hookd
    databases: "{{ [{'dsn': 'postgresql://ops@db/app', 'queues': ['billing']}] | to_json }}"
  register: stores
"""

RETURN = r"""
journals:
  description: One reading for each, in order. C(backlog) counts pending entries.
  type: list
  elements: dict
  returned: success
  sample: [{error: null, backlog: 9, oldest: "2026-12-22T03:01:00Z", quarantined: 0, damaged: 2, causes: {}}]
ledgers:
  description: One reading for each, in order. C(backlog) counts records that are queued, in flight or uncertain, and
    C(blocked_by) maps the ids that block to their attempts.
  type: list
  elements: dict
  returned: success
  sample: [{error: null, backlog: 4, uncertain: 2, blocked_by: {b2: 1, c3: 2}, served: false, decisions: []}]
databases:
  description: One reading for each, in order. C(backlog) counts failed jobs, and C(instance) is the same for two hosts
    that reached the same database.
  type: list
  elements: dict
  returned: success
  sample: [{error: null, backlog: 10, address: db/app, queues: {billing: {active: 0, archived: 40}}}]
routes:
  description: One reading for each of hookd's routes, by name.
  type: dict
  returned: success
  sample: {mine: {error: null, backlog: 3, held_by: [migration], served: true}}
hookd_error:
  description: Why RV(routes) is unknown, or null.
  type: str
  returned: success
readings:
  description: The answer to O(entries), instead of the other results.
  type: str
  returned: with O(entries)
"""

from ..module_utils._common.module import run_module
from ..module_utils._survey.store_info import describe_stores, store_options


def main() -> None:
    run_module(describe_stores, store_options(), filters=("journals", "ledgers", "hookd", "databases"))


if __name__ == "__main__":
    main()
