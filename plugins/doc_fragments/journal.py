# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Options of the journal modules."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  path:
    description: The journal's directory. Under C(become), C(~) is the other user's home, so prefer an absolute path.
    type: path
    default: ~/.mempalace/pending
"""

    FILTERS = r"""
options:
  match:
    description:
      - Maps a field to a value, a shell-style pattern, or a list of those. An entry must match in every field.
      - Left out, it selects every entry. Null or an empty string is an error.
    type: dict
  queued_after:
    description:
      - Only entries whose C(ts) is at or after this time. An entry without C(ts) has the date of its file.
      - RFC 3339, a YAML timestamp, or a span before now such as V(90m), V(2h) or V(7d). Without a zone it is UTC.
    type: raw
  queued_before:
    description: Only entries whose C(ts) is before this time, given like O(queued_after).
    type: raw
"""

    LOCK = r"""
options:
  lock_timeout:
    description: Seconds to wait for another run of this collection that is working on the journal.
    type: float
    default: 30
"""
