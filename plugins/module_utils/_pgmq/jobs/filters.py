"""The filters on messages: as typed, as resolved, and as SQL."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..._common.errors import RecoveryError
from ..._common.json_options import plain_json
from ..._common.times import parse_window
from ..server.queues import Table
from . import causes
from .fields import Field

UNKNOWN_OUTCOME = "unknown_outcome"  # As a value of `status`.

NAMED = "message ->> 'message_id' = ANY(%(message_ids)s::text[])"
_CONDITIONS = {
    "status": "({headers} ->> 'status' = ANY(%(status)s::text[]) OR {unknown_outcome})",
    "message_ids": NAMED,
    "actor_names": "message ->> 'actor_name' = ANY(%(actor_names)s::text[])",
    "msg_ids": "msg_id = ANY(%(msg_ids)s::bigint[])",
    "archived_after": "{archived_at} >= %(archived_after)s::timestamptz",
    "archived_before": "{archived_at} < %(archived_before)s::timestamptz",
    "enqueued_after": "enqueued_at >= %(enqueued_after)s::timestamptz",
    "enqueued_before": "enqueued_at < %(enqueued_before)s::timestamptz",
    "min_reads": "read_ct >= %(min_reads)s",
    "match": "message @> %(match)s::jsonb",
    "header_match": "coalesce({headers}, '{{}}') @> %(header_match)s::jsonb",
    "error_match": "{error_matches}",
}
FILTERS = tuple(_CONDITIONS)
ARCHIVE_FILTERS = ("archived_after", "archived_before")
NAMING_FILTERS = ("status", "message_ids", "msg_ids")
_WINDOWS = (ARCHIVE_FILTERS, ("enqueued_after", "enqueued_before"))
_JSON_FILTERS = ("match", "header_match")


def filters_as_typed(params: Mapping[str, Any]) -> dict[str, Any]:
    """The filters that were given, as plain JSON in which the order of a list makes no difference."""
    typed: dict[str, Any] = {}
    for name in FILTERS:
        if params[name] is not None:
            value = plain_json(params[name], name)
            typed[name] = sorted(set(value)) if isinstance(value, list) else value
    if typed.get("min_reads", 0) < 0:
        raise RecoveryError(f"min_reads is {typed['min_reads']}. Give 0 or more.")
    if "error_match" in typed:
        typed["error_path"] = params["error_path"]
    return typed


def names_outcomes(typed: Mapping[str, Any]) -> bool:
    """Whether the filters ask for jobs by their status or their id, and so mean them however they ended."""
    return "status" in typed.get("header_match", ()) or any(name in typed for name in NAMING_FILTERS)


def narrows(typed: Mapping[str, Any]) -> bool:
    """`match: {}` and `min_reads: 0` are filters that every job passes."""
    return any(typed.get(name, 0) not in (0, {}) for name in FILTERS)


def resolve_times(typed: Mapping[str, Any]) -> dict[str, Any]:
    """Turn spans such as `2h` into times, so that a resumed run means what it meant at first."""
    resolved = dict(typed)
    for after, before in _WINDOWS:
        times = parse_window(typed, after, before)
        resolved.update({name: moment.isoformat() for name, moment in times.items()})
    return resolved


def condition(filters: Mapping[str, Any], table: Table, unknown_outcome: str) -> str:
    """SQL that is true for the rows of `table` that pass. It takes `parameters(filters)`."""
    parts = {
        "headers": table.headers,
        # A dead letter was enqueued when it failed.
        "archived_at": "archived_at" if "archived_at" in table.columns else "enqueued_at",
        "unknown_outcome": unknown_outcome if UNKNOWN_OUTCOME in filters.get("status", ()) else "false",
    }
    if "error_match" in filters:
        parts["error_matches"] = causes.matches(_error_field(filters).sql(table, "error_path"))
    return " AND ".join(sql.format(**parts) for name, sql in _CONDITIONS.items() if name in filters) or "true"


def parameters(filters: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: json.dumps(value) if name in _JSON_FILTERS else value for name, value in filters.items()}
    if "error_match" in filters:
        values.update(
            causes.PARAMETERS, error_path=_error_field(filters).keys, error_regex=causes.regex_of(values["error_match"])
        )
    return values


def _error_field(filters: Mapping[str, Any]) -> Field:
    return Field.of_error(filters["error_path"])
