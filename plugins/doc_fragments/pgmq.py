# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The options that only PGMQ has, or that mean more there. A module lists these before those of `queues`."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  status:
    description:
      - Values of the header C(status). Remoulade writes V(Success), V(Failure), V(Skipped) or V(Canceled).
      - It is an error if an archive has rows and none has that header, because no match would read as no failure.
      - V(unknown_outcome) selects the Remoulade jobs that were archived with no status after the queue's workers
        had begun to write them. That happens to a job whose actor the worker does not know.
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
      V(error.message). With the default, a message that lacks the header is read at C(options.traceback), and on a
      live queue first at C(error.message), C(error) and C(last_error) of its payload.
    type: str
    default: headers.error
    version_added: 1.1.0
"""

    SELECTING = r"""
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
        filters judge its latest attempt. Any other row is a job of its own. If a replay moves a live message or a
        dead letter, it removes the others on that queue that have the same id and arguments, so that the job runs once.
      row: Each row is judged alone, whatever became of its job.
    default: job
  assume_status:
    description: Do not check that the archives have C(status) headers. An archive without them then has no failed jobs.
    type: bool
    default: false
  dead_letters:
    description:
      - Maps each dead-letter queue to the queue that it serves. Without O(queues), those are the queues to work on.
      - The messages on a dead-letter queue are failed jobs, beside those in the archives. To the filters, one was
        archived when it was enqueued. O(status) judges only the archives.
      - A flush takes them if O(queues) has either of the two queues, and if O(status) is left out or has V(Failure).
      - A queue that maps to several queues is replayed only with a C(destination).
    type: dict
    version_added: 1.2.0
  only_failures:
    description:
      - Select what the survey counts as failed, as the playbooks do. From the archives that is the status V(Failure),
        unless O(status) or ids name other jobs. An archive that is not Remoulade's and has no statuses has none.
      - It narrows a flush only with the target V(dead-only). That flush also takes unknown outcomes, and the messages
        on a dead-letter queue that is in O(queues).
      - For the archives, O(cause_ids), O(died_after) and O(died_before) imply it. So does O(dead_letters), except in a
        flush.
    type: bool
    default: false
    version_added: 1.2.0
"""

    TAKING = r"""
options:
  source:
    description: Which messages the filters judge.
    type: str
    choices:
      archive: Those that workers have archived.
      queue: Those on the queue itself, such as dead letters. Each is a job of its own, whatever O(per) says.
    default: archive
    version_added: 1.1.0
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
  keep_order:
    description: With O(source=queue), move no message past an earlier one of its FIFO group that is in flight. Messages
      without the header C(x-pgmq-group) are one group.
    type: bool
    default: true
    version_added: 1.2.0
"""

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
  include_successes:
    description: Also replay the archived jobs that succeeded or may have. Without it, a job with the status V(Success)
      needs O(status) or an id that names it, and a job whose status does not say needs any filter. It also replays the
      dead letters of jobs that have run since.
    type: bool
    default: false
    version_added: 1.2.0
  unwrap:
    description:
      - The path of the original payload inside a dead letter, such as V(payload) or V(original.body). Only that is
        enqueued, and a message that has nothing there is left out.
      - The filters judge the message as it is stored, with its wrapper.
      - If the task takes from a dead-letter queue, or has O(only_failures), archived jobs are not unwrapped.
    type: str
    version_added: 1.1.0
  patch:
    description:
      - A JSON merge patch (RFC 7386) for each payload, applied after O(unwrap). Objects are merged, null removes a key,
        and any other value replaces. A payload that is not an object is replaced whole.
      - A replay shows it on three samples with C(--diff), and keeps the originals if it has a C(run_id).
    type: dict
    version_added: 1.1.0
  find_wrapper:
    description:
      - Without O(unwrap), recognise the wrapper of the queues in O(dead_letters) by its keys, and remove it.
      - That is always done for a dead-letter queue that O(cause_ids) has found.
    type: bool
    default: false
    version_added: 1.2.0
"""

    BATCHES = r"""
options:
  batch_size:
    description: The most jobs in one transaction, or for a flush or a restore the most messages. Lower it for large
      payloads.
    type: int
    default: 10000
"""
