# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Which messages a PGMQ module works on, and how a run is named and recorded."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  queues:
    description: The queues to take jobs from. Letter case is ignored, as PGMQ ignores it.
    type: list
    elements: str
    aliases: [queue]
  related_queues:
    description:
      - A retry can move to another queue, so a job's attempts are looked for in every queue. This narrows the
        search to O(queues) and the queues listed here.
      - Use it if other queues are very large or this role may not read them. If it leaves out a queue that
        retries go to, a job that succeeded there looks failed.
    type: list
    elements: str
  per:
    description: What the filters judge.
    type: str
    choices:
      job: Rows with the same C(message_id) and an C(actor_name) are the attempts of one Remoulade job, and the
        filters judge its latest attempt. Any other row is a job of its own.
      row: Each row is judged alone, whatever became of its job.
    default: job
  status:
    description:
      - Values of the header C(status). Remoulade writes V(Success), V(Failure), V(Skipped) or V(Canceled).
      - It is an error if an archive has rows and none has that header, because no match would read as no failure.
      - V(unknown_outcome) selects the Remoulade jobs that were archived with no status after the queue's workers
        had begun to write them. That happens to a job whose actor the worker does not know.
    type: list
    elements: str
  assume_status:
    description: Do not check that the archives have C(status) headers. An archive without them then has no failed jobs.
    type: bool
    default: false
  message_ids:
    description: Values of the payload's C(message_id). Quote those that look like numbers.
    type: list
    elements: str
  actor_names:
    description: Values of the payload's C(actor_name).
    type: list
    elements: str
  msg_ids:
    description: PGMQ's own ids. Each queue counts from 1, so use this with one queue.
    type: list
    elements: int
  archived_after:
    description:
      - Archived at or after this time.
      - An RFC 3339 time, a YAML timestamp, or a span before now such as V(90m), V(2h) or V(7d). No zone means UTC.
    type: raw
  archived_before:
    description: Archived before this time, which is written like O(archived_after).
    type: raw
  match:
    description: JSON that the payload must contain, as PostgreSQL's C(@>) has it.
    type: dict
  header_match:
    description: JSON that the headers must contain.
    type: dict
  enqueued_after:
    description: Enqueued at or after this time, which is written like O(archived_after).
    type: raw
    version_added: 1.1.0
  enqueued_before:
    description: Enqueued before this time, which is written like O(archived_after).
    type: raw
    version_added: 1.1.0
  min_reads:
    description: Read by a worker at least this many times.
    type: int
    version_added: 1.1.0
  error_match:
    description:
      - A shell-style pattern, such as V(*timed out*), for the whole of the error at O(error_path) or of its cause.
      - A cause as M(outage.recovery.pgmq_info) shows it selects the jobs that were counted under it, and
        V(no error recorded) those that have no error.
    type: str
    version_added: 1.1.0
  error_path:
    description: Where a message has its error. A header such as V(headers.error), or a path in the payload such as
      V(error.message). With the default, a message on a live queue that lacks the header is read at C(error.message),
      C(error) and C(last_error) of its payload.
    type: str
    default: headers.error
    version_added: 1.1.0
notes:
  - A job must pass all the filters that are given. An empty list selects nothing. Null or an empty string is an
    error, because that is what a failed lookup looks like.
"""

    SOURCE = r"""
options:
  source:
    description: Which messages the filters judge.
    type: str
    choices:
      archive: Those that workers have archived.
      queue: Those on the queue itself, such as dead letters. Each is a job of its own, whatever O(per) says.
    default: archive
    version_added: 1.1.0
"""

    # pgmq_info takes these too, to count what the same replay would do.
    PLAN = r"""
options:
  destination:
    description:
      - The queue that a replay puts the jobs on.
      - Without it an archived job goes to the queue of its latest attempt, and a live message becomes visible where
        it is.
      - The C(queue_name) of a Remoulade message is set to match, since workers write its status to that queue.
    type: str
  delay:
    description: Seconds until workers can see a replayed message. One that stays in place is never put off by it.
    type: float
    default: 0
  include_in_flight:
    description: With O(source=queue), also take the messages that a worker has read and whose visibility time-out has
      not passed. If that worker is alive, the work is done twice.
    type: bool
    default: false
    version_added: 1.1.0
  include_side_effects:
    description: Also replay the Remoulade jobs that would run the next step of their pipeline a second time
      (C(pipe_on_error), or a job that succeeded), or that would be cancelled unrun (C(cancel_on_error)).
    type: bool
    default: false
    version_added: 1.1.0
  include_successes:
    description: Also replay the archived jobs that succeeded or may have. Without it, a job with the status V(Success)
      needs O(status) or an id that names it, and a job whose status does not say needs any filter.
    type: bool
    default: false
    version_added: 1.2.0
  keep_order:
    description: With O(source=queue), move no message past an earlier one of its FIFO group that is in flight. Messages
      without the header C(x-pgmq-group) are one group.
    type: bool
    default: true
    version_added: 1.2.0
  max_replays:
    description: Leave out a job whose header C(x-recovery) counts this many replays. It turns tracking on.
    type: int
    version_added: 1.1.0
  unwrap:
    description:
      - The path of the original payload inside a dead letter, such as V(payload) or V(original.body). Only that is
        enqueued, and a message that has nothing there is left out.
      - The filters judge the message as it is stored, with its wrapper.
    type: str
    version_added: 1.1.0
  patch:
    description:
      - A JSON merge patch (RFC 7386) for each payload, applied after O(unwrap). Objects are merged, null removes a key,
        and any other value replaces. A payload that is not an object is replaced whole.
      - A replay shows it on three samples with C(--diff), and keeps the originals if it has a C(run_id).
    type: dict
    version_added: 1.1.0
"""

    RUN = r"""
options:
  all_queues:
    description: Work on every queue. Give either this or O(queues).
    type: bool
    default: false
  run_id:
    description:
      - Names this operation, and records it in the schema C(outage_recovery) with its cut-off, filters and counts.
      - The same id from a retried pipeline or from many hosts does the work once. An interrupted run resumes, and
        spares what arrived after it first started. A finished run changes nothing.
      - The same id with other queues or filters is an error.
      - Recording a run that found nothing to do does not count as a change.
    type: str
  max_count:
    description:
      - Fail, before anything is changed, if the filters select more than this for the whole run.
      - It counts jobs for a replay and messages for a flush.
    type: int
  batch_size:
    description: The most jobs in one transaction. Lower it for large payloads.
    type: int
    default: 10000
"""

    AUDIT = r"""
options:
  reason:
    description: Why this is done. It is stored with the run, and M(outage.recovery.pgmq_info) lists it.
    type: str
  operator:
    description: Who does it, stored likewise. The default is C(user@host), naming the person behind sudo.
    type: str
"""
