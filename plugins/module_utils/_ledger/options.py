"""The argument specs of the modules that the playbooks give an inventory entry to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._common.module import long_run_options
from .._delivery.options import delivery_options
from .resolve import RESOLUTIONS
from .store import ledger_options


def dispatch_options(raw_params: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **ledger_options(),
        **long_run_options(),
        **delivery_options(raw_params),
        "batch_size": {"type": "int", "default": 20},
        "idempotent": {"type": "bool", "default": False},
    }


def resolve_options(raw_params: Mapping[str, Any]) -> dict[str, Any]:
    return {
        **ledger_options(),
        **long_run_options(),
        **delivery_options(raw_params),
        "ids": {"type": "list", "elements": "str"},
        "all_uncertain": {"type": "bool", "default": False},
        "resolution": {"type": "str", "choices": list(RESOLUTIONS), "required": True},
        "reason": {"type": "str", "required": True},
        "operator": {"type": "str"},
        "expected_stamp": {"type": "raw"},
        "probe": {"type": "raw"},
        "probe_secret_headers": {"type": "dict", "no_log": True},
    }
