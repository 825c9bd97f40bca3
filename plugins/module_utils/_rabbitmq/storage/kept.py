"""What the collection keeps in a broker for a person to decide on: backups, and messages that were set aside."""

from __future__ import annotations

from contextlib import suppress

from ..._common.errors import RecoveryError
from ..._queues.runs.run import Run
from . import format_1
from .index import Index
from .logs import Logs
from .names import UNCERTAIN, backup_log
from .run_log import RunLog


def count_set_aside(logs: Logs) -> int:
    uncertain, old = RunLog(logs, Run(UNCERTAIN)), logs.broker.visible_counts(format_1.backup_queue(UNCERTAIN))
    if logs.broker.visible_counts(uncertain.log):
        uncertain.read(writing=False)
    return uncertain.backup_count + (old.ready if old else 0)


def find_backups(logs: Logs, wanted: str | None) -> dict[str, float | None]:
    """Each with when it may be deleted. Without the management API, one of version 1.1 is found only if `wanted`."""
    broker, listed = logs.broker, logs.broker.management.queues if logs.broker.management else None
    ends: dict[str, float | None] = {}
    with suppress(RecoveryError):  # This login or this node cannot read the list. No backup is lost by that.
        ends = {one.backup_of: one.until for one in Index(logs).read() if one.backup_of}
    candidates = {*ends, *filter(None, [wanted])}
    for prefix in (format_1.backup_queue(""), backup_log("")):
        candidates.update(name.removeprefix(prefix) for name in listed or () if name.startswith(prefix))

    def exists(queue: str) -> bool:
        return broker.visible_counts(queue) is not None if listed is None else queue in listed

    return {one: ends.get(one) for one in candidates if exists(backup_log(one)) or exists(format_1.backup_queue(one))}
