"""The readers of all kinds, for `store_info`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .answer import read_entry

__all__ = ["read_entry"]

if TYPE_CHECKING:
    # Ansible sends a host only the files that it sees imported, so each kind's reader must be named here.
    # pylint: disable-next=unused-import
    from . import broker, database, job_tables, journal, ledger, redis, route  # noqa: F401
