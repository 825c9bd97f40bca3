"""Times as people type them, and as results give them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date, datetime, timedelta, timezone

from .errors import RecoveryError

_SPAN = re.compile(r"([0-9]{1,10}(?:\.[0-9]+)?)\s*([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_STAMP = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(?:[.,](\d+))?\s*(?:Z|UTC|([+-]\d\d):?(\d\d)?)?)?", re.IGNORECASE
)


def now() -> datetime:
    return datetime.now(timezone.utc)


def parse_stamp(text: str) -> datetime:
    """Read an RFC 3339 or ISO 8601 time; one without a zone is UTC. Raises ValueError."""
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        # Before Python 3.11, fromisoformat reads only what isoformat writes.
        found = _STAMP.fullmatch(text.strip())
        if not found:
            raise
        day, clock, fraction, hours, minutes = found.groups()
        micro = "." + fraction[:6].ljust(6, "0") if fraction else ""
        moment = datetime.fromisoformat(f"{day}T{clock or '00:00'}{micro}{hours or '+00'}:{minutes or '00'}")
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def span_seconds(text: str) -> float | None:
    """The length of a span such as `90m`. None for any other text."""
    span = _SPAN.fullmatch(text)
    return float(span[1]) * _SECONDS[span[2]] if span else None


def parse_time(value: object, option: str) -> datetime | None:
    """Read the time option named `option`: a time, a YAML timestamp, or a span before now. None stays None."""
    if value is None:
        return None
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    seconds = span_seconds(text)
    try:
        if seconds is not None:
            return now() - timedelta(seconds=seconds)
        if _STAMP.fullmatch(text):
            return parse_stamp(text).astimezone(timezone.utc)
    except (ValueError, OverflowError):
        pass
    raise RecoveryError(
        f"{option}: {text!r} is not a time. Give one such as 2026-12-24T03:00:00Z, "
        "or a span before now such as 90m, 2h or 7d."
    )


def parse_window(options: Mapping[str, object], after: str, before: str) -> dict[str, datetime]:
    """Those of the two time options that are given."""
    times = {name: moment for name in (after, before) if (moment := parse_time(options.get(name), name))}
    if len(times) == 2 and times[after] > times[before]:
        raise RecoveryError(
            f"{after} ({options[after]}) is later than {before} ({options[before]}), so nothing can match. Swap them."
        )
    return times


def format_time(moment: datetime) -> str:
    """RFC 3339 in UTC, in whole seconds."""
    return moment.astimezone(timezone.utc).replace(microsecond=0, tzinfo=None).isoformat() + "Z"


def format_seconds(seconds: float) -> str:
    """The same, from seconds since 1970."""
    return format_time(datetime.fromtimestamp(seconds, timezone.utc))
