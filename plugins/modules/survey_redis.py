#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: survey_redis
short_description: Read job frameworks on Redis for the roles
version_added: 1.2.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
  - outage.recovery.survey
description:
  - The roles call it on a host that has no other kind of queue, as Ansible then packs and sends less code.
  - It reads that host's journals, ledgers and routes too.
"""

EXAMPLES = r"""
- name: Read nothing
  outage.recovery.survey_redis:
    entries: "[]"
"""

RETURN = r"""
readings:
  description: The answer to O(entries).
  type: str
  returned: success
"""

from typing import TYPE_CHECKING

from ..module_utils._common.module import run_module
from ..module_utils._survey.answer import REQUEST, answer

if TYPE_CHECKING:  # Ansible sends a host the files that it sees imported.
    # pylint: disable-next=unused-import
    from ..module_utils._survey import journal, ledger, redis, route  # noqa: F401


def main() -> None:
    run_module(answer, REQUEST)


if __name__ == "__main__":
    main()
