"""What the kinds have in common that are files on a host and deliver to a receiver."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ...module_utils._common.errors import RecoveryError
from ...module_utils._postgres.options import SECRET_KEYWORDS
from ...module_utils._survey.entries import MUST_EXIST, Entry, only
from ...module_utils._survey.reading import CauseDetail
from .._run.commands import Advice, Commands
from .._run.state import Store

FILE_OPTIONS = {**MUST_EXIST, "health_url": {"type": "str"}}  # Keys of an entry that no module gets.
RECEIVER_SECRETS = (
    "api_key",
    "secret_url",
    "secret_headers",
    "probe_secret_headers",
    "login_password",
    *SECRET_KEYWORDS,
)


def refuse_repeats(variable: str, entries: dict[int, Entry], *keys: str) -> None:
    seen = []
    for index, entry in entries.items():
        if only(entry, *keys) in seen:
            raise RecoveryError(f"{variable}[{index}] repeats an earlier entry, and would be counted twice.")
        seen.append(only(entry, *keys))


def receiver_check(entry: Entry) -> Entry | None:
    if "health_url" in entry:
        return {"url": entry["health_url"], **only(entry, "receiver")}
    receiver = entry.get("receiver")
    return {"receiver": receiver} if isinstance(receiver, dict) and receiver.get("type") != "command" else None


def put_back(hosts: Sequence[str], journal: str, cause: CauseDetail, commands: Commands) -> str:
    """One cause's entries, from the quarantine into the journal."""
    return commands.module(
        hosts, "outage.recovery.journal_quarantine", path=journal, state="absent", **cause.selects or {}
    )


def advise_on_quarantine(host: str, store: Store[Any], journal: str, commands: Commands) -> Iterator[Advice]:
    if store.latest.quarantined:
        everything = commands.module([host], "outage.recovery.journal_quarantine", path=journal, state="absent")
        why = f"Read {journal}/quarantine on {host}. If its entries can work now, put them back"
        yield Advice("quarantine", why, [everything])
