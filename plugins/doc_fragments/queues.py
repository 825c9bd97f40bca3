# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The options that mean the same on every store of queues. Each fragment is one record of `_queues/options.py`."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  queues:
    description: The work queues, which are those that workers take jobs from.
    type: list
    elements: str
    aliases: [queue]
  dead_letters:
    description:
      - Dead-letter queues. Each maps to its work queue, or to a list of the work queues that share it.
      - Without O(queues), the work queues are the ones that are named here.
    type: dict
"""

    ALL_QUEUES = r"""
options:
  all_queues:
    description: Work on every queue.
    type: bool
    default: false
"""

    FILTERS = r"""
options:
  actor_names:
    description: Names of jobs, such as an actor, a task or a class.
    type: list
    elements: str
  message_ids:
    description: Ids of jobs.
    type: list
    elements: str
  match:
    description: JSON that the payload must contain. A Celery body counts as an object with C(args) and C(kwargs).
    type: dict
  header_match:
    description: JSON that the headers must contain.
    type: dict
  error_match:
    description: A shell-style pattern on the error, or on its cause as the survey shows it.
    type: str
  died_after:
    description:
      - Only jobs that last failed at or after this time. A job whose time of failure is not recorded does not pass.
      - An RFC 3339 time, a YAML timestamp, or a span before now such as V(90m), V(2h) or V(7d). No zone means UTC.
    type: raw
  died_before:
    description: Only jobs that last failed before this time, which is written like O(died_after).
    type: raw
  search:
    description: Text that the payload, the headers or the error must have, in any case. It is never a pattern.
    type: str
    version_added: 1.2.0
  cause_ids:
    description:
      - Ids of causes, as the survey shows them. They also select from dead-letter queues that were found and not named.
    type: list
    elements: str
    version_added: 1.2.0
  group_by:
    description:
      - Fields that tell causes apart, in place of the error. Each is V(actor_name), a path in the payload such as
        V(kwargs.tenant), or a header such as V(headers.region). It selects nothing by itself.
    type: list
    elements: str
notes:
  - A job must pass all the filters that are given. An empty list selects nothing. Null or an empty string is an
    error, because that is what a failed lookup looks like.
"""

    PLAN = r"""
options:
  destination:
    description: Send the jobs to this queue, and not to the one that they failed in.
    type: str
  patch:
    description: A JSON merge patch (RFC 7386) for the payload. C(--diff) shows it on samples.
    type: dict
  unwrap:
    description: The path of the payload inside a wrapper that the application has put around it, such as V(original).
    type: str
  max_replays:
    description: Leave a job that has been replayed this often. It turns C(track) on.
    type: int
  refresh_timestamp:
    description: Renew the time of a job that its worker would refuse as too old, and replay it.
    type: bool
    default: false
  include_side_effects:
    description: Also replay a Remoulade job whose replay repeats the next step of its pipeline, or is cancelled unrun.
    type: bool
    default: false
"""

    PACE = r"""
options:
  batch_size:
    description: The most jobs that move in one step, up to 10000.
    type: int
    default: 1000
  reason:
    description: Why this is done. It is kept with the run.
    type: str
  operator:
    description: Who does it. The default is C(user@host), naming the person behind sudo.
    type: str
"""

    RUN = r"""
options:
  run_id:
    description:
      - Names this operation. The same id from a retried pipeline or from many hosts does the work once. An interrupted
        run resumes, and a finished one changes nothing. C(limit) then counts across all of its tasks.
      - The same id with other queues, filters or changes is an error.
    type: str
  max_count:
    description: Fail, before anything is changed, if more than this many are selected for the whole run.
    type: int
"""

    DEPTH = r"""
options:
  max_queue_depth:
    description: Never bring a queue above this many waiting jobs, and wait for workers to make room.
    type: int
  backlog_timeout:
    description:
      - Stop with C(stopped=backlog) when there has been no room for this many seconds. The task fails if the cause is
        the queue's own length limit.
    type: float
    default: 30
"""

    REPLAY = r"""
options:
  header_patch:
    description: A JSON merge patch (RFC 7386) for the headers. Null removes one.
    type: dict
    version_added: 1.2.0
  reset_retries:
    description: Give each job all of its retries again.
    type: bool
    default: true
  track:
    description: Count the replays of each job in C(x-recovery), in a place that its framework's retries keep.
    type: bool
    default: false
  canary:
    description:
      - Replay this many, and go on only if they succeed or are consumed. Otherwise the task fails with
        C(stopped=canary).
      - With C(run_id) the verdict belongs to the run. Neither a retry nor another host gets past a failed canary
        until someone passes V(0).
    type: int
  canary_timeout:
    description: Seconds to wait for the canary.
    type: float
    default: 300
"""

    RESTORE = r"""
options:
  run_id:
    description: The id of the run that made the backup.
    type: str
    required: true
  state:
    description: What becomes of the backup, or of the part that the filters select.
    type: str
    choices:
      restored: Its messages go back to where they were.
      discarded: Its messages are removed for good.
    default: restored
"""

    EXPORT = r"""
options:
  dest:
    description: The file, on the host where the task runs. It appears in one step, with the mode 0600.
    type: path
    required: true
  force:
    description:
      - Overwrite a O(dest) that has other content. Otherwise that is an error, since the file may be the only copy of
        jobs that were flushed since.
    type: bool
    default: false
  limit:
    description: Write only the first this many jobs, and return C(stopped=limit).
    type: int
  deadline:
    description:
      - Stop after this many seconds, and return C(stopped=deadline). The file then holds the first jobs, as with
        O(limit). If there were none yet, O(dest) stays as it was.
    type: float
  rate:
    description: Write at most this many jobs a second.
    type: float
"""

    INFO = r"""
options:
  samples:
    description: How many failed jobs to show for each queue, up to 100.
    type: int
    default: 0
  payloads:
    description: Add each sample's payload and headers.
    type: bool
    default: false
"""
