"""All that a replay changes in a message, as SQL over the columns `message` and `headers`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..._common.errors import RecoveryError
from ..._common.json_options import plain_json
from ..._queues.messages.message import keys_of
from ..options import ARCHIVE, PgmqReplay, Planning
from .remoulade import JOB, renewed
from .scope import Scope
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
    patch: Mapping[str, object] = field(default_factory=dict)
    header_patch: Mapping[str, object] = field(default_factory=dict)
    reset_retries: bool = False
    refresh_timestamp: bool = False
    track: bool = False

    @classmethod
    def of(cls, options: Planning, scope: Scope) -> Changes:
        """pgmq_info lacks the options that make no difference to a count."""
        if scope.in_place and scope.unwrap:
            raise RecoveryError("unwrap needs a `destination`: the queue that the dead letters go back to.")
        # With only_failures, the options are those of a whole database, and a wrapper is around dead letters.
        unwrap = None if scope.source == ARCHIVE and options.only_failures else scope.unwrap
        keys = list(keys_of(unwrap, "unwrap")) if unwrap else []
        changes = cls(scope.in_place, options.delay, keys, plain_json(options.patch or {}, "patch"))
        if not isinstance(options, PgmqReplay):
            return changes
        return replace(
            changes,
            header_patch=plain_json(options.header_patch or {}, "header_patch"),
            reset_retries=options.reset_retries and not scope.in_place,
            refresh_timestamp=options.refresh_timestamp,
            track=options.tracks,
        )

    @property
    def parameters(self) -> dict[str, object]:
        values: dict[str, object] = {"delay": self.delay, "unwrap": self.unwrap}
        _merged("message", self.patch, values, "patch")
        _merged("headers", self.header_patch, values, "header_patch")
        return values

    @property
    def patched(self) -> str:
        return _merged("message", self.patch, {}, "patch") if self.patch else "message"

    @property
    def patched_headers(self) -> str:
        return _merged("headers", self.header_patch, {}, "header_patch") if self.header_patch else "headers"

    def message(self, other_queue: bool) -> str:
        """Takes `parameters`, and `target`. The patch comes last, so that what it says stands."""
        steps = [
            UNWRAPPED if self.unwrap else "message",
            renewed(self.reset_retries, self.refresh_timestamp, other_queue),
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
        if self.track:
            kept = tracked(kept, "archived_at" if archived else "enqueued_at")
        return (
            f"(SELECT {self.patched_headers} FROM (SELECT {kept} AS headers OFFSET 0) step)"
            if self.header_patch
            else kept
        )


def _merged(target: str, patch: Mapping[str, object], values: dict[str, object], name: str) -> str:
    """SQL that applies a JSON merge patch (RFC 7386) to `target`. Adds its parameters to `values`."""
    if target.count("->") > _DEEPEST_PATCH:
        raise RecoveryError(f"A patch is nested more than {_DEEPEST_PATCH} deep. Use pgmq_export and pgmq_import.")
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
            # Unlike #>, the operator -> never takes a key such as "0" for a place in an array.
            merged = _merged(f"{target} -> %({inner})s::text", value, values, inner)
            parts.append(f"jsonb_build_object(%({inner})s::text, {merged})")
    return f"({' || '.join(parts)})"
