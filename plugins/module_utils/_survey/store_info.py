"""`store_info`: read all of a host's stores in one call."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

from .._journal.selecting.selection import journal_options
from .._ledger.store import ledger_options
from .answer import REQUEST, answer
from .entries import MUST_EXIST, Entry
from .queues import QueuesReading
from .readers import read_entry
from .reading import Reading


def store_options() -> dict[str, Any]:
    stores = {"type": "list", "elements": "dict", "default": []}
    path = {"type": "path", "required": True}
    return {
        "journals": {**stores, "options": {**journal_options(), **MUST_EXIST, "path": path}},
        "ledgers": {**stores, "options": {**ledger_options(writes=False), **MUST_EXIST}},
        "hookd": {"type": "path"},
        "databases": {"type": "json", "no_log": True},
        **REQUEST,
    }


def describe_stores(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    if params["entries"]:
        return answer(params, check_mode)
    routes = read_entry("route", {"path": params["hookd"]}) if params["hookd"] else []
    return {
        "journals": _describe("journal", params["journals"]),
        "ledgers": _describe("ledger", params["ledgers"]),
        "databases": _describe("database", json.loads(params["databases"] or "[]")),
        "routes": {vars(route)["route"]: _as_result(route) for route in routes if not route.error},
        "hookd_error": routes[0].error if routes else None,
    }


def _describe(kind: str, entries: list[Entry]) -> list[dict[str, Any]]:
    return [_as_result(reading) for entry in entries for reading in read_entry(kind, entry)]


def _as_result(reading: Reading) -> dict[str, Any]:
    """With the same keys for every kind, also where a store is unknown."""
    return {"stale": [], **asdict(QueuesReading()), **asdict(reading), "replayable": reading.replayable or 0}
