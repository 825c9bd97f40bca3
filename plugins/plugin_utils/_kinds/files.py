"""What the kinds have in common that are files on a host and deliver to a receiver."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...module_utils._postgres.options import SECRET_KEYWORDS
from ...module_utils._survey.entries import MUST_EXIST, Entry, only
from .._run.commands import Advice, Commands
from .._run.state import Store
from .._run.step import Step

FILE_OPTIONS = {**MUST_EXIST, "health_url": {"type": "str"}}  # Keys of an entry that no module gets.
RECEIVER_SECRETS = (
    "api_key",
    "secret_url",
    "secret_headers",
    "probe_secret_headers",
    "login_password",
    *SECRET_KEYWORDS,
)


def receiver_check(entry: Entry) -> Entry | None:
    if "health_url" in entry:
        return {"url": entry["health_url"], **only(entry, "receiver")}
    receiver = entry.get("receiver")
    return {"receiver": receiver} if isinstance(receiver, dict) and receiver.get("type") != "command" else None


def quarantined_causes(store: Store[Any], ids: Sequence[str]) -> list[str]:
    """Those of these causes that can be put back, as `journal_quarantine` knows them."""
    return [one.reason for one in store.before.details.values() if one.id in ids and one.can_replay]


def put_back(step: Step, store: Store[Any], options: Entry, ids: Sequence[str]) -> int:
    """These causes' entries, from the quarantine into the journal. Returns how many."""
    settings, moved = step.settings, 0
    audit = {"operator": settings.operator, **({"reason": settings.reason} if settings.reason else {})}
    for cause in quarantined_causes(store, ids):
        result = step.modules.call("journal_quarantine", {**audit, **options, "cause": cause, "state": "absent"})
        store.handled = True
        store.errors += [result.error] if result.error else []
        moved += result.require()["moved"]
    store.actions += [f"{moved} put back from the quarantine"] if moved else []
    return moved


def advise_on_quarantine(host: str, store: Store[Any], journal: str, commands: Commands) -> Iterator[Advice]:
    if store.latest.quarantined:
        everything = commands.module([host], "outage.recovery.journal_quarantine", path=journal, state="absent")
        why = f"Read {journal}/quarantine on {host}. If its entries can work now, put them back"
        yield Advice("quarantine", why, [everything])
