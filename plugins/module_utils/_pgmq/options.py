"""The options of the PGMQ modules, as their documentation describes them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from .._common.errors import RecoveryError
from .._common.module import long_run_options
from .._common.times import span_seconds
from .._postgres.connection import Database, connect
from .._postgres.options import connection_options
from .jobs.fields import ERROR_HEADER
from .jobs.filters import FILTERS

# Options for which null or an empty string is an error, because leaving them out selects more.
NEVER_BLANK = ("queues", "related_queues", "error_path", *FILTERS)
# Those of `plan_options` for which leaving them out does something else.
PLAN_NEVER_BLANK = ("source", "destination", "max_replays", "unwrap", "patch")

_BATCHES_A_SECOND = 10  # Under a rate, so that it is a trickle and not a series of bursts.


def database_options(given: object = None) -> dict[str, Any]:
    """For `given`, see `connection_options`."""
    return {**connection_options(given), "lock_timeout": {"type": "float", "default": 5}}


def selection_options() -> dict[str, Any]:
    return {
        "queues": {"type": "list", "elements": "str", "aliases": ["queue"]},
        "related_queues": {"type": "list", "elements": "str"},
        "per": {"type": "str", "choices": ["job", "row"], "default": "job"},
        "status": {"type": "list", "elements": "str"},
        "assume_status": {"type": "bool", "default": False},
        "message_ids": {"type": "list", "elements": "str"},
        "actor_names": {"type": "list", "elements": "str"},
        "msg_ids": {"type": "list", "elements": "int"},
        "archived_after": {"type": "raw"},
        "archived_before": {"type": "raw"},
        "match": {"type": "dict"},
        "header_match": {"type": "dict"},
        "enqueued_after": {"type": "raw"},
        "enqueued_before": {"type": "raw"},
        "min_reads": {"type": "int"},
        "error_match": {"type": "str"},
        "error_path": {"type": "str", "default": ERROR_HEADER},
    }


def source_options() -> dict[str, Any]:
    return {"source": {"type": "str", "choices": ["archive", "queue"], "default": "archive"}}


def plan_options() -> dict[str, Any]:
    """What decides, beside the filters, how many jobs a replay takes."""
    return {
        **source_options(),
        "destination": {"type": "str"},
        "delay": {"type": "float", "default": 0},
        "include_in_flight": {"type": "bool", "default": False},
        "include_side_effects": {"type": "bool", "default": False},
        "include_successes": {"type": "bool", "default": False},
        "keep_order": {"type": "bool", "default": True},
        "max_replays": {"type": "int"},
        "unwrap": {"type": "str"},
        "patch": {"type": "dict"},
    }


def run_options() -> dict[str, Any]:
    return {
        "all_queues": {"type": "bool", "default": False},
        "run_id": {"type": "str"},
        "max_count": {"type": "int"},
        "batch_size": {"type": "int", "default": 10000},
    }


def audit_options() -> dict[str, Any]:
    return {"reason": {"type": "str"}, "operator": {"type": "str"}}


def info_options() -> dict[str, Any]:
    return {
        **selection_options(),
        **plan_options(),
        "stalled_after": {"type": "raw", "default": "15m"},
        "group_by": {"type": "list", "elements": "str", "default": ["actor_name", "status"]},
        "samples": {"type": "int", "default": 3},
        "payloads": {"type": "bool", "default": False},
        "reread_threshold": {"type": "int", "default": 3},
        "runs": {"type": "int", "default": 10},
    }


def replay_options() -> dict[str, Any]:
    return {
        **selection_options(),
        **run_options(),
        **audit_options(),
        **long_run_options(),
        **plan_options(),
        "track": {"type": "bool", "default": False},
        "receipt": {"type": "bool", "default": False},
        "reset_retries": {"type": "bool", "default": True},
        "refresh_timestamp": {"type": "bool", "default": False},
        "max_queue_depth": {"type": "int"},
        "backlog_timeout": {"type": "float", "default": 30},
        "canary": {"type": "int"},
        "canary_timeout": {"type": "float", "default": 300},
    }


def flush_options() -> dict[str, Any]:
    return {
        **selection_options(),
        **run_options(),
        **audit_options(),
        "target": {"type": "str", "choices": ["active-only", "dead-only", "all"], "default": "all"},
        "dead_letters": {"type": "dict"},
        "keep_in_flight": {"type": "bool", "default": False},
        "backup": {"type": "bool", "default": False},
    }


def open_database(params: Mapping[str, Any]) -> Database:
    return connect(params, params["lock_timeout"])


def largest_batch(params: Mapping[str, Any]) -> int:
    size: int = params["batch_size"]
    return min(size, max(1, int(params["rate"] / _BATCHES_A_SECOND))) if params["rate"] else size


def longest_pause(rate: float) -> float:
    """Seconds that `rate` can ask for after one batch."""
    return max(1 / rate, 1 / _BATCHES_A_SECOND)


def stalled_after(value: object) -> float | None:
    """In seconds. None for `unlimited`."""
    text = str(value).strip()
    if text == "unlimited":
        return None
    seconds = span_seconds(f"{text}s" if text[-1:].isdigit() else text)
    if seconds is None:
        raise RecoveryError(f"stalled_after: {text!r} is not a span. Give seconds, one such as 15m, or `unlimited`.")
    return min(seconds, 1e10)  # Longer would be before the server's calendar.


def require_queues(params: Mapping[str, Any]) -> None:
    if (params["queues"] is None) != params["all_queues"]:
        raise RecoveryError("Give either `queues`, or `all_queues: true` to mean every queue.")


def require_at_least(params: Mapping[str, Any], least: int, *names: str) -> None:
    for name in names:
        if params[name] is not None and not least <= params[name] < math.inf:
            raise RecoveryError(f"{name} is {params[name]}. Give {least} or more.")
