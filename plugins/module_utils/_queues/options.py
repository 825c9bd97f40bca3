"""The options that mean the same on every store of queues. A driver adds those that say where its server is."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from .._common.errors import RecoveryError
from .._common.times import span_seconds
from .._common.typed_options import Options, names, option

UNLIMITED = "unlimited"


class QueueOptions(Options):
    queues: list[str] | None = names(aliases=["queue"])
    dead_letters: dict[str, Any] | None = option("dict", never_blank=True)

    @property
    def mapping(self) -> dict[str, tuple[str, ...]]:
        """Each dead-letter queue that is named, with its work queues."""
        mapping = {}
        for source, value in (self.dead_letters or {}).items():
            owners = tuple(value) if isinstance(value, list) else (value,)
            if not owners or source in owners or not all(isinstance(name, str) and name for name in (source, *owners)):
                raise RecoveryError(
                    f"dead_letters: {source!r} must map to the name of its work queue, or to a list of them, "
                    "as in {orders.dlq: orders}. Quote a name that looks like a number."
                )
            mapping[source] = owners
        return mapping


class FilterOptions(Options):
    actor_names: list[str] | None = names()
    message_ids: list[str] | None = names()
    match: dict[str, Any] | None = option("dict", never_blank=True)
    header_match: dict[str, Any] | None = option("dict", never_blank=True)
    error_match: str | None = option("str", never_blank=True)
    died_after: object = option("raw", never_blank=True)
    died_before: object = option("raw", never_blank=True)
    search: str | None = option("str", never_blank=True)
    cause_ids: list[str] | None = names()
    group_by: list[str] | None = names()  # No filter, but it says what the causes are.

    @property
    def given_filters(self) -> dict[str, Any]:
        """The order of a list makes no difference to them."""
        given = {name: getattr(self, name) for name in FILTERS if getattr(self, name) is not None}
        return {name: sorted(set(value)) if isinstance(value, list) else value for name, value in given.items()}


FILTERS = tuple(one.name for one in fields(FilterOptions) if one.name != "group_by")


class SelectionOptions(QueueOptions, FilterOptions):
    all_queues: bool = option("bool", False)

    def require_queues(self) -> None:
        if self.queues is not None and self.all_queues:
            raise RecoveryError("Give either queues or all_queues, not both.")
        if self.queues is None and not self.dead_letters and not self.all_queues:
            raise RecoveryError("No queue is named. Give queues, dead_letters, or `all_queues: true`.")


class PlanOptions(Options):
    """What decides, beside the filters, which jobs a replay takes."""

    destination: str | None = option("str", never_blank=True)
    patch: dict[str, Any] | None = option("dict", never_blank=True)
    unwrap: str | None = option("str", never_blank=True)
    max_replays: int | None = option("int", least=1, never_blank=True)
    refresh_timestamp: bool = option("bool", False)
    include_side_effects: bool = option("bool", False)


class ChangeOptions(PlanOptions):
    header_patch: dict[str, Any] | None = option("dict", never_blank=True)
    reset_retries: bool = option("bool", True)
    track: bool = option("bool", False)

    @property
    def tracks(self) -> bool:
        """Whether a job has to remember its replays."""
        return self.track or self.max_replays is not None


class PaceOptions(Options):
    limit: int | None = option("int")
    deadline: float | None = option("float")
    rate: float | None = option("float")
    progress_file: str | None = option("path")
    batch_size: int = option("int", 1000, least=1, most=10000)
    reason: str | None = option("str")
    operator: str | None = option("str")


class RunOptions(SelectionOptions, PaceOptions):
    run_id: str | None = option("str", never_blank=True)
    max_count: int | None = option("int", least=0)


class DepthOptions(Options):
    max_queue_depth: int | None = option("int", least=1)
    backlog_timeout: float = option("float", 30, least=0)


class ReplayOptions(RunOptions, ChangeOptions, DepthOptions):
    canary: int | None = option("int", least=0)
    canary_timeout: float = option("float", 300, least=0)


class FlushOptions(RunOptions):
    target: str = option("str", "all", choices=["active-only", "dead-only", "all"], never_blank=True)
    backup: bool = option("bool", False, never_blank=True)


class RestoreOptions(PaceOptions, FilterOptions, DepthOptions):
    run_id: str = option("str", required=True, never_blank=True)
    state: str = option("str", "restored", choices=["restored", "discarded"], never_blank=True)


class ExportOptions(SelectionOptions):
    dest: str = option("path", required=True, never_blank=True)
    force: bool = option("bool", False)
    limit: int | None = option("int", least=0)
    deadline: float | None = option("float")
    rate: float | None = option("float")


class InfoOptions(QueueOptions, FilterOptions, PlanOptions):
    samples: int = option("int", 0, least=0, most=100)
    payloads: bool = option("bool", False)


def seconds_of(value: object, name: str) -> float | None:
    """An option that is a number of seconds or a span. None for `unlimited`."""
    text = str(value).strip()
    if text == UNLIMITED:
        return None
    seconds = span_seconds(f"{text}s" if text[-1:].isdigit() else text)
    if seconds is None:
        raise RecoveryError(f"{name}: {text!r} is not a span. Give seconds, one such as 15m, or `{UNLIMITED}`.")
    return min(seconds, 1e10)  # Longer would leave the calendar.
