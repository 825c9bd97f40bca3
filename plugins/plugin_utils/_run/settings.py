"""A host's `recovery_*` variables, checked. Messages name a variable and a key, and never a value."""

from __future__ import annotations

import math
import re
from functools import cached_property
from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.splitter import parse_kv

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.identity import default_operator
from ...module_utils._common.times import span_seconds
from ...module_utils._survey.entries import Entry
from .._ansible import Task, plain

UNLIMITED = "unlimited"


class Settings:
    def __init__(self, task: Task) -> None:
        self._task = task

    def is_set(self, name: str) -> bool:
        """True also for null, which is what a failed lookup looks like."""
        return name in self._task.variables

    def refuse_null(self, *names: str) -> None:
        for name in names:
            if self.is_set(name) and self.get(name) is None:
                raise RecoveryError(
                    f"{name} is null, which is what a failed lookup looks like. Set it, or leave it out."
                )

    @cached_property
    def typed(self) -> set[str]:
        """The names of the variables that were typed out on the command line."""
        texts = [text for text in context.CLIARGS.get("extra_vars") or () if not text.startswith("@")]
        given = [DataLoader().load(text) if text.startswith("{") else parse_kv(text) for text in texts]
        return {plain(name) for variables in given for name in variables}

    def refers_to(self, name: str, other: str) -> bool:
        """Whether a template in the one variable names the other."""
        return bool(re.search(rf"\b{other}\b", str(self._task.variables.get(name))))

    def get(self, name: str) -> Any:
        try:
            return self._task.variable(name)
        except AnsibleError as error:
            raise RecoveryError(f"{name} cannot be evaluated: {error}") from error

    def number(self, name: str) -> float | None:
        value = self.get(name)
        return None if value is None else as_number(value, name)

    def count(self, name: str) -> int | None:
        number = self.number(name)
        if number is not None and not number.is_integer():
            raise RecoveryError(f"{name} must be a whole number.")
        return None if number is None else int(number)

    def seconds(self, name: str) -> float | None:
        """A number of seconds, or a span such as 90m."""
        value = self.get(name)
        seconds = span_seconds(value.strip()) if isinstance(value, str) else None
        return self.number(name) if seconds is None else seconds

    def text(self, name: str) -> str | None:
        value = self.get(name)
        if value is not None and not str(value).strip():
            raise RecoveryError(f"{name} is empty, which is what a failed lookup looks like. Set it, or leave it out.")
        return None if value is None else str(value)

    def switch(self, name: str, default: bool = False) -> bool:
        value = self.get(name)
        return default if value is None else as_switch(value, name)

    def mapping(self, name: str) -> Entry:
        value = self.get(name)
        if value is not None and not isinstance(value, dict):
            raise RecoveryError(f"{name} must be a mapping. On the command line, give it as JSON.")
        return value or {}

    def mappings(self, name: str) -> list[Entry]:
        entries = self.get(name) if self.is_set(name) else []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise RecoveryError(f"{name} must be a list of mappings. On the command line, give it as JSON.")
        return entries

    @property
    def operator(self) -> str:
        return self.text("recovery_operator") or default_operator()

    @property
    def reason(self) -> str | None:
        return str(self.get("recovery_reason") or "").strip() or None

    @property
    def rate(self) -> float | None:
        rate = self.number("recovery_rate")
        if rate == 0:
            raise RecoveryError("recovery_rate is 0. Give a number above 0, or leave it out for no bound.")
        return rate


def as_list(value: object) -> list[str]:
    """As Ansible reads an option that is a list of texts."""
    return [str(one) for one in value] if isinstance(value, list) else str(value).split(",")


def as_switch(value: object, name: str) -> bool:
    try:
        return bool(boolean(value))
    except TypeError:
        raise RecoveryError(f"{name} must be true or false.") from None


def as_number(value: Any, name: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise RecoveryError(f"{name} must be a number, 0 or more.")
    return number
