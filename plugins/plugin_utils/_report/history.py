"""The backlog of this run's stores as earlier runs found it, from their reports in `history/`."""

from __future__ import annotations

import heapq
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...module_utils._common.times import format_time, parse_stamp
from .model import PastRun, Report

MOST_RUNS = 60
MOST_BYTES = 32 << 20  # Of all the files that one run reads.
_PLAYBOOKS = ("survey", "gate", "recover")  # A flush reads other things than the inventory selects.
_NAME = re.compile(rf"\d{{8}}T\d{{6}}Z-({'|'.join(_PLAYBOOKS)})(-check)?\.json")
# What a file that is cut off, edited or of another program can raise.
_DAMAGED = (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
_FILTERS = {"options", "search", "cause", "dead letters"}  # They may narrow every store.
StoreKey = tuple[str, str, str]


def earlier_runs(directory: Path, report: Report) -> list[PastRun]:
    """Oldest first, and this run last. Each counts only this run's stores, so runs with another --limit compare."""
    if report.playbook not in _PLAYBOOKS:
        return []
    stores = {(row.name, store.kind, store.name) for row, store in report.stores()}
    this = _past_run(report.as_json(), stores)
    if this is None:
        return []
    this.unread += sum(bool(row.unknown and not row.stores) for row in report.rows)
    runs = []
    for path in _newest(directory / "history"):
        with suppress(*_DAMAGED):
            run = _past_run(json.loads(path.read_bytes()), stores)
            # Under `serial`, an earlier batch of this same run has left a file.
            if run and run.started <= report.started and (run.started, run.playbook) != (this.started, this.playbook):
                runs.append(run)
    return [*sorted(runs, key=lambda run: run.started), this]


def _newest(history: Path) -> Iterator[Path]:
    names: list[str] = []
    with suppress(OSError), os.scandir(history) as entries:
        names = heapq.nlargest(MOST_RUNS, (entry.name for entry in entries if _NAME.fullmatch(entry.name)))
    bytes_left = MOST_BYTES
    for path in (history / name for name in names):
        with suppress(OSError):
            if path.is_file() and (size := path.stat().st_size) <= bytes_left:
                bytes_left -= size
                yield path


def _past_run(data: Mapping[str, Any], wanted: set[StoreKey]) -> PastRun | None:
    """None if it read none of the stores."""
    # Rows are found by their shape, since 1.0 did not list its sections.
    rows = [row for rows in data.values() if isinstance(rows, list) for row in rows if _is_row(row)]
    stores = [store for row in rows for store in row["stores"] if (row["name"], store["kind"], store["name"]) in wanted]
    if not stores:
        return None
    known = [store for store in stores if _is_known(store)]
    lacks = wanted - {
        (row["name"], one["kind"], one["name"]) for row in rows for one in row["stores"] if _is_known(one)
    }
    return PastRun(
        started=format_time(parse_stamp(data["started"])),
        playbook=str(data["playbook"]) + (" --check" if data["check_mode"] and data["outcomes"] else ""),
        operator=str(data["operator"]),
        before=sum(_size(store["before"] or store["now"]) for store in known),
        backlog=sum(_size(store["now"]) for store in known),
        unread=len(wanted if _FILTERS.intersection(data.get("only", ())) else lacks),
    )


def _is_known(store: Mapping[str, Any]) -> bool:
    return bool(store["now"]) and not store.get("unknown")


def _is_row(value: object) -> bool:
    return isinstance(value, dict) and "stores" in value


def _size(state: Mapping[str, Any]) -> int:
    size = int(state["backlog"]) + int(state["damaged"])
    if not 0 <= size < 1 << 63:
        raise ValueError(size)
    return size
