#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: receiver_health
short_description: Check that a receiver is up, without delivering anything
version_added: 1.0.0
author: The outage.recovery maintainers (!UNKNOWN)
extends_documentation_fragment:
  - outage.recovery.attributes.info
  - outage.recovery.receiver
description:
  - A receiver with O(receiver.health), which a C(palace) has by default, is asked for that path. Another C(http)
    receiver is asked C(OPTIONS), and must not answer 502, 503 or 504. A C(pgmq) receiver must accept a login, and a
    C(command) is always healthy.
  - A receiver that is down does not fail the task. Options that can never work do.
options:
  url:
    description: Ask this URL instead, and take any 2xx as healthy. It gets the receiver's TLS options, and no headers.
    type: str
  max_consecutive_failures:
    description: How many checks to make, a second apart, before the answer is no.
    type: int
    default: 5
"""

EXAMPLES = r"""
- name: Wait for the palace daemon
  outage.recovery.receiver_health:
    receiver: {type: palace, url: "http://palace:8085"}
    max_consecutive_failures: 120
  register: palace
  failed_when: palace is failed or not palace.healthy
"""

RETURN = r"""
healthy:
  description: Whether the last check passed.
  type: bool
  returned: success
cause:
  description: Why it did not, or null.
  type: str
  returned: success
  sample: HTTP 503 (http://palace:8085)
"""

from ..module_utils._common.module import raw_params, run_module
from ..module_utils._delivery.options import delivery_options
from ..module_utils._delivery.receiver_health import check_health


def main() -> None:
    run_module(check_health, {**delivery_options(raw_params()), "url": {"type": "str"}}, filters=("url",))


if __name__ == "__main__":
    main()
