"""Options whose value is JSON, such as `match` and `patch`."""

from __future__ import annotations

import json
from datetime import date
from typing import Any

from .errors import RecoveryError


def plain_json(value: object, option: str) -> Any:
    """A YAML timestamp becomes text."""
    try:
        return json.loads(json.dumps(value, default=_timestamp_text, allow_nan=False))
    except (TypeError, ValueError):
        raise RecoveryError(f"{option} holds a value that JSON cannot express. Quote it.") from None


def _timestamp_text(value: object) -> str:
    if not isinstance(value, date):
        raise TypeError(value)
    return value.isoformat()
