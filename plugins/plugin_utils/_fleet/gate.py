"""What closes the gate. Each limit applies to each store by itself."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._fleet.reading import Reading
from .._report.text import span
from .notebook import DATABASE, JOURNAL, LEDGER, ROUTE, Page, Store
from .settings import Settings

_BACKLOGS = {
    JOURNAL: ("pending", "pending entries"),
    ROUTE: ("pending", "pending entries"),
    LEDGER: ("queued", "undelivered ids"),
    DATABASE: ("failed_jobs", "failed jobs"),
}


def limits(settings: Settings) -> dict[str, float | None]:
    found: dict[str, float | None] = {}
    for name in ("pending", "quarantined", "queued", "failed_jobs", "age"):
        variable = f"recovery_gate_max_{name}"
        value = settings.get(variable)
        if value is None:
            raise RecoveryError(
                f"{variable} is null, which is what a failed lookup looks like. No limit is `unlimited`."
            )
        read = settings.seconds if name == "age" else settings.number
        found[name] = None if value == "unlimited" else read(variable)
    return found


def passes(page: Page) -> bool:
    return not page.unknown and not any(store.latest.error or breaches(store, page.limits) for store in page.stores)


def obstacles(reading: Reading) -> list[str]:
    """What keeps a store's backlog from moving, however small it is."""
    found = []
    if reading.uncertain:
        unlisted = " at least" if reading.uncertain > len(reading.blocked_by) else ""
        found.append(f"blocked by{unlisted} {some(list(reading.blocked_by), 3)}")
    if reading.held_by:
        found.append(f"held by {some(reading.held_by, 3)}")
    if reading.stopped_by_recover:
        found.append("its service was stopped by a recover that has not finished")
    return found


def breaches(store: Store, most: Mapping[str, float | None]) -> list[str]:
    reading, (limit, noun) = store.latest, _BACKLOGS[store.kind]
    found = obstacles(reading)
    for name, count, words in (
        (limit, reading.backlog, noun),
        ("quarantined", reading.quarantined + reading.damaged, "quarantined or damaged"),
    ):
        allowed = most[name]
        if allowed is not None and count > allowed:
            found.append(f"{count} {words} (recovery_gate_max_{name} is {allowed:g})")
    if most["age"] is not None and reading.backlog and (reading.age is None or reading.age > most["age"]):
        age = "an unknown time" if reading.age is None else span(reading.age)
        found.append(f"the oldest has waited {age} (recovery_gate_max_age is {span(most['age'])})")
    return found
