"""All that a replay changes in a message, as SQL over the columns `message` and `headers`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..._common.errors import RecoveryError
from ..._common.json_options import plain_json
from .fields import keys_of
from .remoulade import JOB, RETRIES
from .scope import QUEUE
from .tracking import tracked

WITHOUT_STATUS = "CASE jsonb_typeof(headers) WHEN 'object' THEN headers - 'status' ELSE headers END"
UNWRAPPED = "(message #> %(unwrap)s::text[])"
VISIBLE_AT = "now() + make_interval(secs => %(delay)s)"
_DEEPEST_PATCH = 32


@dataclass(frozen=True)
class Changes:
    in_place: bool = False  # The message stays where it is, and only becomes visible.
    delay: float = 0
    unwrap: list[str] = field(default_factory=list)
    patch: dict[str, Any] = field(default_factory=dict)
    reset_retries: bool = False
    refresh_timestamp: bool = False
    track: bool = False

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Changes:
        """pgmq_info lacks the options that make no difference to a count."""
        in_place = params["source"] == QUEUE and not params["destination"]
        if in_place and params["unwrap"]:
            raise RecoveryError("unwrap needs a `destination`: the queue that the dead letters go back to.")
        return cls(
            in_place,
            params["delay"],
            keys_of(params["unwrap"], "unwrap") if params["unwrap"] else [],
            plain_json(params["patch"] or {}, "patch"),
            params.get("reset_retries", False) and not in_place,
            params.get("refresh_timestamp", False),
            params.get("track", False) or params["max_replays"] is not None,
        )

    @property
    def parameters(self) -> dict[str, Any]:
        values = {"delay": self.delay, "unwrap": self.unwrap}
        _merged(self.patch, [], values)
        return values

    @property
    def patched(self) -> str:
        return _merged(self.patch, [], {}) if self.patch else "message"

    def message(self, other_queue: bool) -> str:
        """Takes `parameters`, and `target`. The patch comes last, so that what it says stands."""
        steps = [
            UNWRAPPED if self.unwrap else "message",
            remoulade_fields(self.reset_retries, self.refresh_timestamp, other_queue),
            self.patched,
        ]
        result, *later = [step for step in steps if step != "message"] or ["message"]
        for step in later:
            result = f"(SELECT {step} FROM (SELECT {result} AS message OFFSET 0) step)"
        return result

    def headers(self, archived: bool) -> str:
        """On a live message that is not Remoulade's, `status` is the application's own and no outcome."""
        kept = WITHOUT_STATUS
        if not archived:
            kept = f"CASE WHEN headers ? 'status' AND {JOB} IS NOT NULL THEN {WITHOUT_STATUS} ELSE headers END"
        return tracked(kept, "archived_at" if archived else "enqueued_at") if self.track else kept


def remoulade_fields(reset_retries: bool, refresh_timestamp: bool, other_queue: bool) -> str:
    """Only fields that a Remoulade message already has are set. Any other payload stays exactly as it is."""
    changed, needed = "message", []
    if reset_retries:
        changed = f"CASE WHEN {RETRIES} <> '0' THEN jsonb_set(message, '{{options,retries}}', '0') ELSE message END"
        needed.append(f"{RETRIES} <> '0'")
    if refresh_timestamp:
        now = "to_jsonb((date_part('epoch', now()) * 1000)::bigint)"
        changed = f"jsonb_set({changed}, '{{message_timestamp}}', {now}, false)"
        needed.append("true")
    if other_queue:
        # A worker writes a message's status, and sends its retries, to the queue that this field names.
        changed = f"jsonb_set({changed}, '{{queue_name}}', to_jsonb(%(target)s::text), false)"
        needed.append("true")
    if not needed:
        return changed
    return f"CASE WHEN ({' OR '.join(needed)}) AND {JOB} IS NOT NULL THEN {changed} ELSE message END"


def _merged(patch: Mapping[str, Any], path: list[str], values: dict[str, Any], name: str = "patch") -> str:
    """SQL that applies a JSON merge patch (RFC 7386) to what is at `path`. Adds its parameters to `values`."""
    if len(path) > _DEEPEST_PATCH:
        raise RecoveryError(f"patch is nested more than {_DEEPEST_PATCH} deep. Use pgmq_export and pgmq_import.")
    # Unlike #>, the operator -> never takes a key such as "0" for a place in an array.
    target = " -> ".join(["message", *(f"%({key})s::text" for key in path)])
    values[f"{name}_removed"] = [key for key, value in patch.items() if value is None]
    values[f"{name}_set"] = json.dumps(
        {key: value for key, value in patch.items() if value is not None and not isinstance(value, dict)}
    )
    parts = [
        f"(CASE jsonb_typeof({target}) WHEN 'object' THEN {target} ELSE '{{}}' END - %({name}_removed)s::text[])",
        f"%({name}_set)s::jsonb",
    ]
    for number, (key, value) in enumerate(patch.items()):
        if isinstance(value, dict):
            inner = f"{name}_{number}"
            values[inner] = key
            parts.append(f"jsonb_build_object(%({inner})s::text, {_merged(value, [*path, inner], values, inner)})")
    return f"({' || '.join(parts)})"
