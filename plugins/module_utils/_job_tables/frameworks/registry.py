"""All frameworks that keep their jobs in PostgreSQL."""

from __future__ import annotations

from .graphile_worker import GRAPHILE_WORKER
from .oban import OBAN
from .pg_boss import PG_BOSS
from .procrastinate import PROCRASTINATE

FRAMEWORKS = (OBAN, PG_BOSS, GRAPHILE_WORKER, PROCRASTINATE)
