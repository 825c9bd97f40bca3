"""An inventory entry as a reader gets it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .._common.errors import RecoveryError

Entry = dict[str, Any]  # Options as the user typed them, on their way to a module.
SHOW_PAYLOADS = "show_payloads"  # The playbooks add this key for recovery_payloads.
MUST_EXIST = {"must_exist": {"type": "bool"}}
MOST_ITEMS, MOST_MATCHES = 10_000, 100  # Of one store, that the report describes one by one.


def items_wanted(entry: Entry) -> int:
    return MOST_ITEMS if SHOW_PAYLOADS in entry else MOST_MATCHES if "search" in entry else 0


def only(entry: Mapping[str, Any], *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key in keys}


def without(entry: Mapping[str, Any], *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key not in keys}


def validated(entry: Mapping[str, Any], options: Mapping[str, Any]) -> Entry:
    """The values of these options, converted and with their defaults, as a module would get them."""
    given = {key: value for key, value in only(entry, *options).items() if value is not None}
    checked = ArgumentSpecValidator(dict(options)).validate(given)
    if checked.error_messages:
        raise RecoveryError(" ".join(checked.error_messages))
    params: Entry = checked.validated_parameters
    return params


def refuse_absent(params: Mapping[str, Any]) -> None:
    if params["must_exist"]:
        raise RecoveryError(f"{params['path']} does not exist, and its entry has `must_exist: true`. Check the path.")
