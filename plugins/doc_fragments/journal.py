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
  files:
    description:
      - Shell-style patterns for the names of the journal's files in that directory. A replay deletes what it empties.
      - C(*) stays within one directory. C(*/*/*.jsonl) reaches two levels down, and C(**/*.jsonl) any depth.
      - A name that starts with a wildcard takes no file of lines that has C(audit) in its name, or that has no date
        where the others have one. Such a file is only read if it is named.
      - A name with C(.jsonl) or C(.ndjson) in it is read as one entry a line. Any other file may hold one JSON object,
        an array of objects, or several of those. Either kind may be gzipped.
    type: list
    elements: str
    default: ["*.jsonl"]
    version_added: 1.1.0
  ignore_files:
    description: Patterns for files and subdirectories that are no part of the journal. They are never read or reported.
    type: list
    elements: str
    default: []
    version_added: 1.1.0
"""

    HELD_BACK = r"""
options:
  include_project_mines:
    description:
      - Whether a replay sends C(convos) mines of a whole directory under C(.claude/projects).
      - One can hold the palace's write lock for hours, so by default they stay in the journal and count as held back.
    type: bool
    default: false
    version_added: 1.1.0
"""

    FILTERS = r"""
options:
  match:
    description:
      - Maps a field to a value, a shell-style pattern, or a list of those. An entry must match in every field.
      - Left out, it selects every entry. Null or an empty string is an error.
    type: dict
  search:
    description:
      - Only entries that have this text, whatever its case, in a field other than C(ts), in a webhook's body, or in the
        reason why they are in the quarantine. It is plain text, and no pattern.
    type: str
    version_added: 1.2.0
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
