"""Answer the playbooks' request for stores of any kind. One that cannot be read does not hide the others."""

from __future__ import annotations

import importlib
import json
import sys
from typing import Any

from .._common.errors import RecoveryError
from .entries import Entry
from .reading import Reading
from .records import dump

REQUEST = {"entries": {"type": "json", "no_log": True}}
MARK = "readings: "  # Tells the answer from whatever a library prints.


def answer(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    return {"readings": dump([read_entry(kind, entry) for kind, entry in json.loads(params["entries"] or "[]")])}


def main() -> None:
    """On the controller: the request is the standard input, and the answer a line of the standard output."""
    sys.stdout.write(f"\n{MARK}{answer({'entries': sys.stdin.read()}, check_mode=True)['readings']}\n")


def read_entry(kind: str, entry: Entry) -> list[Reading]:
    """One reading for each store of an inventory entry, by the function `read` of the file that has the kind's name."""
    # A module's imports are compiled on every run, so a host pays only for the kinds that it has.
    reader = importlib.import_module(f"{__package__}.{kind}")
    try:
        readings: list[Reading] = reader.read(entry)
    except RecoveryError as error:
        return [Reading(error=str(error))]
    return readings
