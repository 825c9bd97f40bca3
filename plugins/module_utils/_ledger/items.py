"""`ledger_item`: add and remove records."""

from __future__ import annotations

from typing import Any

from .._common.errors import RecoveryError
from .._common.route_marker import refuse_route
from .._common.text import some
from .ledger import Ledger
from .record import CC, DELIVERED, QUEUED, Record
from .store import WriterParams, edit


class ItemParams(WriterParams):
    ids: list[str]
    state: str
    allow_resend: bool


def set_items(params: ItemParams, check_mode: bool) -> dict[str, Any]:
    refuse_route(params["path"])
    if any("\0" in record_id for record_id in params["ids"]):
        raise RecoveryError("An id holds a NUL character, which no command could be given as an argument.")

    def apply(ledger: Ledger) -> dict[str, Any]:
        wanted = None if params["state"] == "absent" else Record.new(params["state"])
        ids = [name for name in dict.fromkeys(params["ids"]) if _must_change(ledger, name, wanted)]
        if wanted is None and ids and not params["allow_resend"]:
            kept = (
                f"{ledger.path} keeps its record of {some(ids)}. Without a record, the program that owns the ledger "
                "would send an id again if it still lists it. If nothing lists or queues these ids any more, give "
                "`allow_resend: true`."
            )
            return {"updated": 0, "excluded": {"could_be_resent": len(ids)}, "warnings": [kept]}
        for record_id in ids:
            ledger.put(record_id, wanted)
        return {"updated": len(ids), "excluded": {"could_be_resent": 0}}

    return edit(params, check_mode, apply, lambda file, ledger: apply(ledger))


def _must_change(ledger: Ledger, record_id: str, wanted: Record | None) -> bool:
    record = ledger.records.get(record_id)
    if record is None:
        return wanted is not None
    if wanted and wanted.state == QUEUED:
        return False
    if record.state in (DELIVERED, CC):
        return wanted is None
    if record.state == QUEUED and wanted:
        return True
    remedy = "To never send it, use `state: cc`." if record.state == QUEUED else "Settle it with ledger_resolve."
    raise RecoveryError(
        f"{ledger.path}: {some([record_id])} is {record.state}, so it cannot be "
        f"{'made cc' if wanted else 'removed'}. Nothing was changed. {remedy}"
    )
