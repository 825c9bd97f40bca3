"""A host's `recovery_*` variables, checked. Messages name a variable and a key, and never a value."""

from __future__ import annotations

import math
import posixpath
import re
from collections.abc import Mapping
from datetime import date
from typing import Any, Callable

from ansible.module_utils.parsing.convert_bool import boolean

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.identity import default_operator
from ...module_utils._common.route_marker import LEDGER
from ...module_utils._common.times import now, parse_time
from .secrets import Secrets

KINDS = ("journals", "ledgers", "databases", "hookd")
Entry = dict[str, Any]
Lookup = Callable[[str], Any]


class Settings:
    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self.journals = self._entries("recovery_journals", by_path=True)
        self.databases = [_database(*pair) for pair in enumerate(self._entries("recovery_databases", by_path=False))]
        self.hookd = self._hookd()
        ledgers = self._entries("recovery_ledgers", by_path=True)
        self.ledgers = [entry for entry in ledgers if not self._is_route_ledger(entry["path"])]
        # A route is counted once, as a route. Listing its ledger only gives it a standing probe.
        self.route_ledgers = [entry for entry in ledgers if self._is_route_ledger(entry["path"])]
        self.secrets = Secrets([self.journals, ledgers, self.databases])

    def get(self, name: str) -> Any:
        return plain(self._lookup(name))

    def number(self, name: str) -> float | None:
        value = self.get(name)
        return None if value is None else as_number(value, name)

    def seconds(self, name: str) -> float | None:
        """A number of seconds, or a span such as 90m."""
        value = self.get(name)
        if isinstance(value, str) and re.fullmatch(r"[\d.]+\s*[smhdw]", value.strip()):
            then = parse_time(value, name)
            return round((now() - then).total_seconds()) if then else None
        return self.number(name)

    def text(self, name: str) -> str | None:
        value = self.get(name)
        if value is not None and not str(value).strip():
            raise RecoveryError(f"{name} is empty, which is what a failed lookup looks like. Set it, or leave it out.")
        return None if value is None else str(value)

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

    def resolutions(self, host: str) -> list[Entry]:
        """The entries of `recovery_resolve` that are for this host."""
        entries = self._entries("recovery_resolve", by_path=True, repeats=True)
        for index, entry in enumerate(entries):
            where = f"recovery_resolve[{index}]"
            if not isinstance(entry.get("ids"), list) or "resolution" not in entry or "all_uncertain" in entry:
                raise RecoveryError(f"{where} must give a list of `ids` and a `resolution`: recover decides nothing.")
            if entry.get("host", host) != host and entry["host"] not in self.get("groups")["all"]:
                raise RecoveryError(f"{where}.host must be the name of one host of the inventory.")
            if entry["resolution"] in ("requeue", "redeliver") and "expected_attempt" not in entry:
                raise RecoveryError(
                    f"{where} needs `expected_attempt`, so that a retry does not send the ids yet again. "
                    "The survey prints the command with it."
                )
        return [without(entry, "host") for entry in entries if entry.get("host", host) == host]

    def _entries(self, variable: str, by_path: bool, repeats: bool = False) -> list[Entry]:
        entries = self.get(variable)
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise RecoveryError(f"{variable} must be a list of mappings. On the command line, give it as JSON.")
        seen = set()
        for index, entry in enumerate(entries):
            refuse_blanks(entry, f"{variable}[{index}]")
            if by_path:
                entry["path"] = _absolute(entry.get("path"), f"{variable}[{index}].path")
                selects = repr([entry.get(key) for key in ("path", "prefix", "match", "queued_after", "queued_before")])
                if selects in seen and not repeats:
                    raise RecoveryError(f"{variable}[{index}] repeats an earlier entry, and would be counted twice.")
                seen.add(selects)
        return entries

    def _hookd(self) -> str | None:
        path = self.get("recovery_hookd")
        return None if path is None else _absolute(path, "recovery_hookd")

    def _is_route_ledger(self, path: str) -> bool:
        route, name = posixpath.split(path)
        return name == LEDGER and posixpath.dirname(route) == self.hookd


def plain(value: Any) -> Any:
    """Built-in types without Ansible's tags, so that they can be stored and are never templated again."""
    if isinstance(value, Mapping):
        return {plain(name): plain(inner) for name, inner in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(inner) for inner in value]
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str):
        return "".join(iter(value))
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), value)


def only(entry: Mapping[str, Any], *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key in keys}


def without(entry: Mapping[str, Any], *keys: str) -> Entry:
    return {key: value for key, value in entry.items() if key not in keys}


def refuse_blanks(entry: Mapping[str, Any], where: str) -> None:
    for key, value in entry.items():
        values = value if isinstance(value, list) and key != "probe" else [value]
        if key != "login_password" and any(one is None or not str(one).strip() for one in values):
            raise RecoveryError(
                f"{where}.{key} is or holds null or an empty string, which is what a failed lookup looks like. "
                "Give it a value, or leave it out."
            )


def as_list(value: Any) -> list[str]:
    """As Ansible reads an option that is a list of texts."""
    return [str(one) for one in value] if isinstance(value, list) else str(value).split(",")


def _database(index: int, entry: Entry) -> Entry:
    if entry.get("run_on", "host") not in ("host", "controller"):
        raise RecoveryError(f"recovery_databases[{index}].run_on must be host or controller.")
    if "queue" in entry:
        entry.setdefault("queues", entry.pop("queue"))
    if "queues" in entry:
        entry["queues"] = sorted({name.lower() for name in as_list(entry["queues"])})
    # The module would also replay the jobs that succeeded, and a fleet must not do that by omission.
    if not boolean(entry.pop("all_statuses", False), strict=False) and not only(
        entry, "status", "message_ids", "msg_ids"
    ):
        entry["status"] = ["Failure"]
    if "status" in entry:
        entry["status"] = sorted(as_list(entry["status"]))
    return entry


def _absolute(path: object, where: str) -> str:
    if not isinstance(path, str) or not path.startswith("/"):
        raise RecoveryError(f"{where} must be an absolute path, since `~` changes under become.")
    return posixpath.normpath(path)


def as_number(value: Any, name: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not 0 <= number < math.inf:
        raise RecoveryError(f"{name} must be a number, 0 or more.")
    return number
