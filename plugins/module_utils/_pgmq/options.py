"""The options that the PGMQ modules share, as their documentation fragments describe them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from .._common.errors import RecoveryError
from .._postgres.connection import Database, connect
from .filters import FILTERS

# Options for which null or an empty string is an error, because leaving them out selects more.
NEVER_BLANK = ("queues", "related_queues", *FILTERS)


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


def open_database(params: Mapping[str, Any]) -> Database:
    return connect(params, params["lock_timeout"])


def require_at_least(params: Mapping[str, Any], least: int, *names: str) -> None:
    for name in names:
        if params[name] is not None and not least <= params[name] < math.inf:
            raise RecoveryError(f"{name} is {params[name]}. Give {least} or more.")
