"""The argument spec of `journal_replay`. The playbooks check an inventory entry against it too."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._common.module import long_run_options
from .._delivery.options import DeliveryParams, delivery_options
from .._delivery.pacing import LongRunParams
from .selecting.selection import JournalParams, journal_options


class ReplayParams(JournalParams, LongRunParams, DeliveryParams):
    dedupe_by: list[str] | None
    concurrency: int
    operator: str | None
    reason: str | None
    lock_timeout: float


def replay_options(raw_params: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **journal_options(),
        **long_run_options(),
        **delivery_options(raw_params),
        "dedupe_by": {"type": "list", "elements": "str"},
        "concurrency": {"type": "int", "default": 1},
        "operator": {"type": "str"},
        "reason": {"type": "str"},
        "lock_timeout": {"type": "float", "default": 30},
    }
