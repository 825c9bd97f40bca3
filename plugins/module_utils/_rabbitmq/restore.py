"""rabbitmq_restore: put a flush's backup back, or discard it."""

from __future__ import annotations

from typing import Any

from .._common.errors import RecoveryError
from . import plan
from .backup import UNCERTAIN, backup_queue, unwrap
from .connection import PRECONDITION_FAILED, Refused
from .message import Message
from .mover import finish_interrupted_batch
from .options import Params
from .peek import peek
from .runs import Run
from .session import await_turn, run_queue, state_queue
from .task import Decision, Send, Source, Task, start_task


def restore(params: Params, check_mode: bool) -> dict[str, Any]:
    queue = backup_queue(params["run_id"])
    with start_task(params, check_mode) as task:

        def result() -> dict[str, Any]:
            counts = {"restored": 0, "discarded": 0, params["state"]: task.moved[queue]}
            before, after = (
                f"in the backup: {count}\n" for count in (task.remaining + task.moved[queue], task.remaining)
            )
            return {**task.result(), **counts, "diff": {"before": before, "after": after}}

        with task.reporting(result):
            _restore(task, queue)
        return result()


def _restore(task: Task, queue: str) -> None:
    broker, run_id = task.broker, task.params["run_id"]
    if not task.check_mode:
        task.session.lock(run_queue(run_id))  # The flush may still be running.
    if not broker.counts(queue):
        if task.params["state"] == "restored" and run_id != UNCERTAIN and not broker.counts(run_queue(run_id)):
            raise RecoveryError(
                f"There is no backup or run {run_id!r} at {broker.connection.address}. Check the run_id and the "
                "virtual host. With management_url, rabbitmq_info lists the backups."
            )
        return

    def decide(wrapper: Message) -> Decision:
        home, message = unwrap(wrapper)
        user = message.properties.user_id
        if user is not None and not broker.may_publish_as(user):
            return "user_id"
        return Send(home, message.properties.raw, message.body)

    task.identify(None, ["restore", run_id], {})
    origins = [] if task.check_mode or task.params["state"] == "discarded" else _interrupted_origins(task, queue)
    task.claim([queue, *origins])
    try:
        # Their last batch can be both there and in the backup, and would be there twice after the restore.
        for origin in set(origins).intersection(task.run.left):
            finish_interrupted_batch(task, origin)
    finally:
        task.run.left = {queue: task.run.left.get(queue, 0)}
    sources = plan.count(task, [Source(queue, decide)], filtered=False)
    if task.params["state"] == "discarded" and not task.check_mode:
        task.run.left[queue] = 0
        task.count_moved(queue, broker.ask("queue_purge", queue))
        task.session.delete(state_queue(queue))
    else:
        plan.carry_out(task, sources)
    if task.excluded:
        raise RecoveryError(
            f"{task.excluded['user_id']} messages carry another user's user_id, and stay in the backup. Restore them "
            "as that user, or as one with the tag `impersonator`."
        )
    if not task.check_mode:
        try:
            broker.ask("queue_delete", queue, if_empty=True)
        except Refused as error:
            if error.code != PRECONDITION_FAILED:
                raise


def _interrupted_origins(task: Task, backup: str) -> list[str]:
    """The queues that the backup was filled from, and on which a task has left a note."""
    broker, run = task.broker, run_queue(task.params["run_id"])
    origins: set[str] = set()
    if task.params["run_id"] != UNCERTAIN and broker.counts(run):
        task.session.open([run])
        record = task.session.records[run].value
        origins = set(Run(**record).left) if record else set()
    elif await_turn(broker, backup, to_look=True):
        with peek(broker, backup, broker.ready(backup)) as wrappers:
            origins = {unwrap(wrapper)[0] for wrapper in wrappers}
    return [name for name in origins if broker.visible_counts(state_queue(name)) and broker.counts(name)]
