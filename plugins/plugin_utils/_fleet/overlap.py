"""Entries that select the same jobs of a database, in sets of queues that overlap."""

from __future__ import annotations

from collections.abc import Iterable

from ...module_utils._common.text import some
from .notebook import Page


def apportion(pages: Iterable[Page]) -> None:
    """Leave each queue to the first entry that lists it, so that it is counted and replayed once."""
    owners: dict[tuple[str, str], str | None] = {}
    for store in (store for page in pages for store in page.stores):
        if store.selects is None:
            continue
        listed = list(store.before.queues)
        own = [name for name in listed if owners.setdefault((store.selects, name), store.shared_as) == store.shared_as]
        if own != listed:
            store.own_queues = own
            note = f"{some([name for name in listed if name not in own])} counted with another entry"
            for reading in filter(None, (store.before, store.after)):
                reading.add_up(own)
                reading.notes = list(dict.fromkeys([*reading.notes, note]))
            store.has_work &= bool(store.before.replayable)
