"""The kinds of store, in the order of the reports."""

from __future__ import annotations

from typing import Any

from .broker import BrokerKind
from .database import DatabaseKind
from .journal import JournalKind
from .kind import StoreKind
from .ledger import LedgerKind
from .route import RouteKind

KINDS: tuple[type[StoreKind[Any]], ...] = (
    JournalKind,
    LedgerKind,
    RouteKind,
    DatabaseKind,
    BrokerKind,
)
