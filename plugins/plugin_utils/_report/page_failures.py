"""The failures that the page lets its reader browse, packed so that they fit whatever their size."""

from __future__ import annotations

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import NamedTuple

from .model import Cause, Report, StoreReport

MOST_FAILURES = 10_000
_CUT_BY_THE_STORE = 2000  # A text of this length may have been longer.
_MASK = "********"


class Failure(NamedTuple):
    """The script reads it as a list, in this order."""

    cause_id: str  # Empty if no command knows its cause.
    time: str
    is_whole: bool  # So a search finds in it what it finds in the store.
    cause: str
    place: str
    id: str
    name: str
    error: str
    payload: str
    headers: str

    def cut(self, width: int) -> Failure:
        texts = self[3:]
        if max(map(len, texts)) <= width:
            return self
        return Failure(self.cause_id, self.time, False, *(_cut(text, width) for text in texts))


def failures_of(report: Report) -> list[Failure]:
    """The latest first. If there are too many, each store has its share."""
    ids = {cause.cause: cause.id or "" for cause in report.causes}
    stores = [(row.name, store) for row, store in report.stores() if store.items]
    by_store = [_of_store(store, ids, where if stores[1:] else None) for where, store in stores]
    in_turn = filter(None, chain.from_iterable(zip_longest(*by_store)))
    return sorted(islice(in_turn, MOST_FAILURES), key=lambda failure: failure.time, reverse=True)


def pack(report: Report, failures: list[Failure], most_bytes: int) -> str:
    """JSON, then gzip, then base64, which no payload can break out of. Long texts are cut until it fits."""
    places: defaultdict[str, set[str]] = defaultdict(set)
    for row, store in report.stores():
        for item in store.items:
            places[item["cause"]].add(row.name)
    facts = {
        "command": report.commands.get("recover"),
        "searched": "search" in report.only,
        "causes": {
            cause.id: {
                "left": cause.left,
                "replayable": _replays_in(cause, places[cause.cause]),
                "caution": cause.caution,
            }
            for cause in report.causes
            if cause.id
        },
    }
    width = 2 * _CUT_BY_THE_STORE
    while True:
        text = json.dumps({**facts, "failures": [failure.cut(width) for failure in failures]}, ensure_ascii=False)
        packed = base64.b64encode(gzip.compress(text.encode("utf-8", "replace"), compresslevel=4, mtime=0)).decode()
        if len(packed) <= most_bytes or width <= 16:
            return packed
        longest = min(width, max(len(text) for failure in failures for text in failure[3:]))
        width = max(16, int(longest * 0.9 * most_bytes / len(packed)))


def _replays_in(cause: Cause, places: set[str]) -> bool:
    return places <= {where for replay in cause.replays for where in replay.where}


def _of_store(store: StoreReport, ids: dict[str, str], where: str | None) -> Iterator[Failure]:
    for item in store.items:
        queue, error = item["queue"] or store.name, item["error"] or ""
        searched = (error, item["payload"], item["headers"])
        yield Failure(
            cause_id=ids.get(item["cause"], ""),
            time=item["time"] or "",
            is_whole=all(len(text) < _CUT_BY_THE_STORE and _MASK not in text for text in searched),
            cause=item["cause"],
            place=f"{queue} on {where}" if where else queue,
            id=item["id"] or "",
            name=item["name"] or "",
            error=error,
            payload=item["payload"],
            headers=item["headers"],
        )


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else text[:width] + "..."
