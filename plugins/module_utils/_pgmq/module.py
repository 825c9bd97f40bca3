"""Run a PGMQ module with the options that all of them have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._common.module import Action, raw_params, run_module
from .._postgres.options import NEVER_BLANK
from .options import database_options


def run_pgmq_module(action: Action, options: dict[str, Any], never_blank: Sequence[str]) -> None:
    run_module(action, {**database_options(raw_params()), **options}, (*NEVER_BLANK, *never_blank))
