"""Run a PGMQ module with the options that all of them have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ansible.module_utils.basic import _load_params

from .._common.module import Action, run_module
from .._postgres.options import connection_options


def run_pgmq_module(action: Action, options: dict[str, Any], never_blank: Sequence[str]) -> None:
    """Secrets are masked from the raw parameters, because AnsibleModule logs them before it hands them over."""
    shared = {**connection_options(_load_params()), "lock_timeout": {"type": "float", "default": 5}}
    run_module(action, {**shared, **options}, never_blank)
