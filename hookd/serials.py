"""The names of the journal files that hookd writes: a date, and a serial that is the time in nanoseconds."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable

_SERIAL = re.compile(r"[\d-]{10}\.(\d{19})\.")


def file_name(serial: int) -> str:
    return f"{time.strftime('%Y-%m-%d', time.gmtime(serial // 10**9))}.{serial}.jsonl"


def serials(names: Iterable[str]) -> list[int]:
    """A file that was put back from the quarantine has none."""
    return [int(found[1]) for found in map(_SERIAL.match, names) if found]
