"""Read stores of any kind. One that cannot be read is unknown, and does not hide the others."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from .._common.errors import RecoveryError
from .entries import Entry
from .reading import Reading

if TYPE_CHECKING:
    # Ansible sends a host only the files that it sees imported, so each kind's reader must be named here.
    from . import broker, database, journal, ledger, redis, route  # noqa: F401  # pylint: disable=unused-import


def read_entry(kind: str, entry: Entry) -> list[Reading]:
    """One reading for each store of an inventory entry, by the function `read` of the file that has the kind's name."""
    # A module's imports are compiled on every run, so a host pays only for the kinds that it has.
    reader = importlib.import_module(f"{__package__}.{kind}")
    try:
        readings: list[Reading] = reader.read(entry)
    except RecoveryError as error:
        return [Reading(error=str(error))]
    return readings
