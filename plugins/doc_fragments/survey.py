# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The request of the modules that read stores for the roles."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  entries:
    description: The roles' own way to ask. It can change in any release, so use M(outage.recovery.store_info) instead.
    type: json
"""
