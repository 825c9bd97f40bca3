"""The kinds of store, in the order of the reports."""

from __future__ import annotations

from typing import Any

from .._run.scope import Scope
from .._run.step import Step
from .broker import RABBITMQ
from .database import PGMQ
from .job_tables import JOB_TABLES
from .journal import JournalKind
from .kind import StoreKind
from .ledger import LedgerKind
from .queues import QueueKind
from .redis_jobs import REDIS
from .route import RouteKind

FILE_KINDS = (JournalKind, LedgerKind, RouteKind)
DRIVERS = (PGMQ, JOB_TABLES, RABBITMQ, REDIS)


def all_kinds(step: Step, scope: Scope) -> list[StoreKind[Any]]:
    return [*(kind(step, scope) for kind in FILE_KINDS), *(QueueKind(step, scope, one, DRIVERS) for one in DRIVERS)]
