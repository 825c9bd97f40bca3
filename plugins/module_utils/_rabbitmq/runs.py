"""A run: which messages it covers, fixed when it first starts, and how far it has got."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from .._common.errors import RecoveryError
from .options import FILTERS, Params
from .session import Record


@dataclass
class Run:
    request: str  # A digest of the operation and of the options that say which work it is.
    started: int
    times: dict[str, float]
    operator: str
    reason: str | None
    # For each source, how many messages from its head the run has yet to go through.
    left: dict[str, int] = field(default_factory=dict)
    moved: int = 0
    destinations: list[str] = field(default_factory=list)
    # The length of each dead-letter queue at the start. More than that, less `moved`, has failed since.
    dead_at_start: dict[str, int] = field(default_factory=dict)
    canary_size: int = 0
    canary: str | None = None
    canary_detail: str = ""

    @classmethod
    def resume(cls, record: Record, request: str, run_id: str | None) -> Run | None:
        if record.value is None:
            return None
        run = cls(**record.value)
        if run.request != request:
            raise RecoveryError(
                f"run_id {run_id!r} was used by {run.operator} for another operation, or with other queues, filters "
                "or changes. Repeat those options to go on with it, or choose a new run_id."
            )
        return run

    def stage(self, record: Record) -> None:
        record.stage(asdict(self))


def request_of(operation: str, params: Params, identifying: Sequence[str]) -> list[object]:
    """What says which work a run is. The order of a list in its options makes no difference."""
    given = {name: params[name] for name in FILTERS if params[name] is not None}
    filters = {name: sorted(set(value)) if isinstance(value, list) else value for name, value in given.items()}
    return [operation, sorted(params["queues"] or ()), filters, *map(params.get, identifying)]


def digest(request: object) -> str:
    return hashlib.sha256(json.dumps(request, sort_keys=True, default=str).encode()).hexdigest()[:20]
