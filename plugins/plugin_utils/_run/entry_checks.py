"""Refuse an inventory entry that does not mean what its writer thinks. Messages name a key, and never a value."""

from __future__ import annotations

import difflib
import posixpath
from collections.abc import Iterable, Mapping
from typing import Any

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import key_only

Options = Mapping[str, Mapping[str, Any]]  # An argument spec.
_MAY_BE_BLANK = ("login_password",)
_MAY_HOLD_BLANKS = ("probe",)  # A command's arguments.


def check_entry(entry: Mapping[str, Any], options: Options, where: str) -> None:
    _refuse_unknown_keys(entry, options, where)
    for key, value in entry.items():
        values = value if isinstance(value, list) and key not in _MAY_HOLD_BLANKS else [value]
        if key not in _MAY_BE_BLANK and any(one is None or not str(one).strip() for one in values):
            raise RecoveryError(
                f"{where}.{key} is or holds null or an empty string, which is what a failed lookup looks like. "
                "Give it a value, or leave it out."
            )


def absolute(path: object, where: str) -> str:
    if not isinstance(path, str) or not path.startswith("/"):
        raise RecoveryError(f"{where} must be an absolute path, since `~` changes under become.")
    return posixpath.normpath(path)


def nearest(name: str, known: Iterable[str], likeness: float = 0) -> str | None:
    return next(iter(difflib.get_close_matches(name, sorted(known), 1, likeness)), None)


def _refuse_unknown_keys(entry: Mapping[str, Any], options: Options, where: str) -> None:
    known = {alias: option for name, option in options.items() for alias in (name, *option.get("aliases", ()))}
    for key, value in entry.items():
        if key not in known:
            raise RecoveryError(
                f"{where} has the unknown key `{key_only(key)}`. The nearest is `{nearest(str(key), known)}`. "
                "Correct it, or take it out."
            )
        if isinstance(value, dict) and known[key].get("options"):
            _refuse_unknown_keys(value, known[key]["options"], f"{where}.{key}")
