"""Which entries of an inventory's list, and which shortcut variables, are a driver's."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...module_utils._survey.entries import Entry, only
from .._run.settings import Settings, as_list
from .queue_driver import QueueDriver

QUEUES = "recovery_queues"
# Keys about the layout of the messages that an entry was written for.
_FOR_ITS_OWN_DRIVER = ("dead_letters", "destination", "unwrap", "patch", "header_patch", "reset_retries", "group_by")


class Listed(NamedTuple):
    entry: Entry
    origin: str  # Its place in the list, or the shortcut that stands for it.
    sources: dict[str, str]  # For each key, a Jinja expression for its value.
    is_only_counted: bool  # The entry is meant for another driver.


def list_entries(
    settings: Settings, driver: QueueDriver, drivers: Sequence[QueueDriver], known_keys: Collection[str]
) -> dict[int, Listed]:
    """By their place in the list. The shortcut's comes after the last."""
    written = settings.mappings(driver.variable)
    candidates = []
    for index, entry in enumerate(written):
        origin = f"{driver.variable}[{index}]"
        candidates.append((entry, origin, {key: f"{origin}['{key}']" for key in entry}))
    if _has_shortcut(settings, driver, written):
        settings.refuse_null(*driver.shortcuts, QUEUES)
        sources = {key: variable for variable, key in driver.shortcuts.items() if settings.text(variable)}
        entry = {key: settings.text(variable) for key, variable in sources.items()}
        entry.update({"queues": as_list(settings.get(QUEUES))} if settings.text(QUEUES) else {"all_queues": True})
        candidates.append(({**entry, "run_on": "controller"}, next(iter(driver.shortcuts)), sources))
    listed = {}
    for index, (entry, origin, sources) in enumerate(candidates):
        rivals = [one for one in drivers if one.variable == driver.variable]
        # A shortcut is never left without a driver, which says what is wrong with its address.
        rivals = [one for one in rivals if index < len(written) or origin in one.shortcuts]
        if _owner(entry, rivals) is driver:
            listed[index] = Listed(entry, origin, sources, False)
        elif driver.also_counts and driver.also_counts(entry):
            known = only(entry, *(key for key in known_keys if key not in _FOR_ITS_OWN_DRIVER))
            listed[index] = Listed(known, origin, sources, True)
    return listed


def _owner(entry: Entry, drivers: Sequence[QueueDriver]) -> QueueDriver:
    claiming = [one for one in drivers if one.claims and one.claims(entry)]
    return (claiming or [one for one in drivers if not one.claims] or drivers)[0]


def _has_shortcut(settings: Settings, driver: QueueDriver, written: Sequence[Entry]) -> bool:
    """An inventory may have a variable of that name for its own entries, which must not become one more."""
    name, key = next(iter(driver.shortcuts.items()))
    if not settings.is_set(name) or settings.refers_to(driver.variable, name):
        return False
    return name in settings.typed or settings.get(name) not in [entry[key] for entry in written if key in entry]
