"""The filters on messages: as typed, as resolved, and as SQL."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import date
from typing import Any

from .._common.errors import RecoveryError
from .._common.times import parse_time
from .queues import Table

_CONDITIONS = {
    "status": "{headers} ->> 'status' = ANY(%(status)s::text[])",
    "message_ids": "message ->> 'message_id' = ANY(%(message_ids)s::text[])",
    "actor_names": "message ->> 'actor_name' = ANY(%(actor_names)s::text[])",
    "msg_ids": "msg_id = ANY(%(msg_ids)s::bigint[])",
    "archived_after": "archived_at >= %(archived_after)s::timestamptz",
    "archived_before": "archived_at < %(archived_before)s::timestamptz",
    "match": "message @> %(match)s::jsonb",
    "header_match": "coalesce({headers}, '{{}}') @> %(header_match)s::jsonb",
}
FILTERS = tuple(_CONDITIONS)
TIME_FILTERS = ("archived_after", "archived_before")
_JSON_FILTERS = ("match", "header_match")


def filters_as_typed(params: Mapping[str, Any]) -> dict[str, Any]:
    """The filters that were given, as plain JSON in which the order of a list makes no difference."""
    typed = {}
    for name in FILTERS:
        value = params[name]
        if value is not None:
            try:
                text = json.dumps(value, default=_timestamp_text, allow_nan=False)
            except (TypeError, ValueError):
                raise RecoveryError(f"{name} holds a value that JSON cannot express. Quote it.") from None
            typed[name] = sorted(set(json.loads(text))) if isinstance(value, list) else json.loads(text)
    return typed


def resolve_times(typed: Mapping[str, Any]) -> dict[str, Any]:
    """Turn spans such as `2h` into times, so that a resumed run means what it meant at first."""
    times = {name: moment for name in TIME_FILTERS if (moment := parse_time(typed.get(name), name))}
    if len(times) == 2 and times["archived_after"] > times["archived_before"]:
        raise RecoveryError(
            f"archived_after ({typed['archived_after']}) is later than archived_before ({typed['archived_before']}), "
            "so nothing can match. Swap them."
        )
    return {**typed, **{name: moment.isoformat() for name, moment in times.items()}}


def condition(filters: Mapping[str, Any], table: Table) -> str:
    """SQL that is true for the rows of `table` that pass. It takes `parameters(filters)`."""
    return " AND ".join(_CONDITIONS[name].format(headers=table.headers) for name in filters) or "true"


def parameters(filters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: json.dumps(value) if name in _JSON_FILTERS else value for name, value in filters.items()}


def _timestamp_text(value: object) -> str:
    if not isinstance(value, date):
        raise TypeError(value)
    return value.isoformat()
