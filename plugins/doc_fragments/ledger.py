# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Options of the ledger modules."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  path:
    description: The state file. A missing file is an empty ledger.
    type: path
    required: true
  prefix:
    description: What the keys of the ledger's records start with. Other rows are kept byte for byte.
    type: str
    default: "serve:"
"""

    WRITER = r"""
options:
  lock_timeout:
    description:
      - Seconds to wait for the lock, which is only needed if there is something to change.
      - C(nova-wake serve) holds it for as long as it runs, so stop that first.
    type: float
    default: 10
notes:
  - A C(dispatching) record that is seen under the lock was interrupted, and becomes C(uncertain) first.
"""
