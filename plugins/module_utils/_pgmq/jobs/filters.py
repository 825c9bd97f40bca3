"""The filters on messages, as a run stores them and as SQL."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TypedDict, cast

from ..._common.json_options import plain_json
from ..._common.times import parse_window
from ..options import RowFilters
from ..server.queues import Table
from . import causes, remoulade
from .labels import Labels

FAILURE, UNKNOWN_OUTCOME = "Failure", "unknown_outcome"  # Values of `status`.
NAMED = f"{remoulade.ID} = ANY(%(message_ids)s::text[])"

_CONDITIONS = {
    "status": "({headers} ->> 'status' = ANY(%(status)s::text[]) OR {unknown_outcome})",
    "message_ids": NAMED,
    "actor_names": f"{remoulade.NAME} = ANY(%(actor_names)s::text[])",
    "msg_ids": "msg_id = ANY(%(msg_ids)s::bigint[])",
    "archived_after": "{failed_at} >= %(archived_after)s::timestamptz",
    "archived_before": "{failed_at} < %(archived_before)s::timestamptz",
    "died_after": "{failed_at} >= %(died_after)s::timestamptz",
    "died_before": "{failed_at} < %(died_before)s::timestamptz",
    "enqueued_after": "enqueued_at >= %(enqueued_after)s::timestamptz",
    "enqueued_before": "enqueued_at < %(enqueued_before)s::timestamptz",
    "min_reads": "read_ct >= %(min_reads)s",
    "match": "message @> %(match)s::jsonb",
    "header_match": "coalesce({headers}, '{{}}') @> %(header_match)s::jsonb",
    "search": "{has_text}",
    "error_match": "{error_matches}",
    "cause_ids": "{has_cause}",
}
ARCHIVE_FILTERS = ("archived_after", "archived_before")
_WINDOWS = (ARCHIVE_FILTERS, ("enqueued_after", "enqueued_before"), ("died_after", "died_before"))
_JSON_FILTERS = ("match", "header_match")


class Filters(TypedDict, total=False):
    """Those of `_CONDITIONS` that were given, as JSON. The others among them are only passed on as parameters."""

    status: list[str]
    message_ids: list[str]
    search: str
    error_match: str
    cause_ids: list[str]
    error_path: str  # These two are no filters, but they say what the causes are.
    group_by: list[str]


def filters_as_typed(options: RowFilters) -> Filters:
    """The order of a list makes no difference to them."""
    given = {name: plain_json(getattr(options, name), name) for name in _CONDITIONS}
    typed = {
        name: sorted(set(value)) if isinstance(value, list) else value
        for name, value in given.items()
        if value is not None
    }
    if "error_match" in typed or "cause_ids" in typed:
        typed["error_path"] = options.error_path
    if "cause_ids" in typed and options.group_by:
        typed["group_by"] = options.group_by
    return cast(Filters, typed)


def names_outcomes(given: Mapping[str, object]) -> bool:
    """Whether the filters ask for jobs by their status or their id, and so mean them however they ended."""
    headers = given.get("header_match")
    by_name = any(given.get(name) is not None for name in ("status", "message_ids", "msg_ids"))
    return by_name or (isinstance(headers, Mapping) and "status" in headers)


def narrows(typed: Filters) -> bool:
    """`match: {}` and `min_reads: 0` are filters that every job passes."""
    return any(typed.get(name, 0) not in (0, {}) for name in _CONDITIONS)


def resolve_times(typed: Filters) -> Filters:
    """Turn spans such as `2h` into times, so that a resumed run means what it meant at first."""
    times = {name: moment for window in _WINDOWS for name, moment in parse_window(typed, *window).items()}
    return cast(Filters, {**typed, **{name: moment.isoformat() for name, moment in times.items()}})


def condition(filters: Filters, table: Table, unknown_outcome: str = "false") -> str:
    """SQL that is true for the rows of `table` that pass. It takes `parameters(filters)`."""
    parts = {
        "headers": table.headers,
        "failed_at": table.failed_at,
        "unknown_outcome": unknown_outcome if UNKNOWN_OUTCOME in filters.get("status", ()) else "false",
    }
    if "error_path" in filters:
        labels = _labels(filters)
        parts.update(error_matches=causes.matches(labels.error(table)), has_cause=labels.has_id(table, unknown_outcome))
    if "search" in filters:
        parts["has_text"] = _has_text(table, filters["search"])
    return " AND ".join(sql.format(**parts) for name, sql in _CONDITIONS.items() if name in filters) or "true"


def parameters(filters: Filters) -> dict[str, object]:
    values = {name: json.dumps(value) if name in _JSON_FILTERS else value for name, value in filters.items()}
    if "error_path" in filters:
        values.update(_labels(filters).parameters, error_regex=causes.regex_of(filters.get("error_match", "")))
        values["cause_ids"] = [one.strip().lower() for one in filters.get("cause_ids", ())]
    if "search" in filters:
        capitals = _capitals(filters["search"])
        values.update(capitals="".join(capitals), small_letters="".join(capitals.values()))
        values.update({f"search_{n}": text for n, text in enumerate(_spellings(filters["search"]))})
    return values


def _labels(filters: Filters) -> Labels:
    return Labels(filters["error_path"], filters.get("group_by", ()))


def _has_text(table: Table, wanted: str) -> str:
    """What lower() folds depends on the database's locale. So it folds only ASCII, and translate() does the rest."""
    tests = []
    for column in (table.headers, "message"):
        text = f'lower({column}::text COLLATE "C")'
        if _capitals(wanted):
            text = f"translate({text}, %(capitals)s, %(small_letters)s)"
        tests += [f"strpos({text}, %(search_{n})s) > 0" for n in range(len(_spellings(wanted)))]
    return f"({' OR '.join(tests)})"


def _spellings(wanted: str) -> list[str]:
    """As it is, and as JSON writes it inside a string."""
    return sorted({wanted.lower(), json.dumps(wanted.lower(), ensure_ascii=False)[1:-1]})


def _capitals(wanted: str) -> dict[str, str]:
    """Those beyond ASCII, each with the letter that it has in `wanted.lower()`."""
    pairs = [(letter.upper(), letter) for letter in wanted.lower()] + [(letter, letter.lower()) for letter in wanted]
    return {big: small for big, small in pairs if len(big) == len(small) == 1 and big != small and not big.isascii()}
