# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Options of every operation that can take long."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  limit:
    description: Stop after this many items, with C(stopped=limit).
    type: int
  deadline:
    description: Stop after this many seconds, with C(stopped=deadline).
    type: float
  rate:
    description: At most this many items a second.
    type: float
  progress_file:
    description:
      - A file that must not exist yet. While the module runs, it holds a JSON object with C(done) and C(left).
      - The collection sets this by itself to show progress on the console, so you rarely need it.
    type: path
notes:
  - The run can be killed at any moment. Run it again and it goes on from there.
"""
