"""What became of all that was found in a store. The outcomes always add up to `found`."""

from __future__ import annotations

from .._fleet.notebook import DATABASE, LEDGER, ROUTE, Store

OUTCOMES = {
    "recover": ("delivered", "merged", "excluded", "quarantined", "uncertain", "remaining"),
    "flush": ("flushed", "restored", "excluded", "remaining"),
}


def account(store: Store, role: str) -> dict[str, int] | None:
    """None if the role moves nothing, or nothing is known of the store."""
    if role not in OUTCOMES or store.before.error:
        return None
    before, after = store.before, store.after
    found = before.backlog + before.damaged if store.found is None else store.found
    counts = {name: store.done[name] for name in OUTCOMES[role]}
    if store.kind in (LEDGER, ROUTE) and after and not after.error:
        # hookd and a ledger's service deliver too, and only the difference between two readings shows that.
        left = 0 if after.caught_up(before) else after.backlog
        counts["uncertain"] = after.uncertain
        counts["remaining"] = max(0, left - after.uncertain) + after.damaged
        counts["quarantined"] = max(0, after.quarantined - before.quarantined)
        counts["delivered"] += max(0, found - sum(counts.values()))
    else:
        if store.kind in (LEDGER, ROUTE):
            counts["uncertain"] = max(0, before.uncertain - store.done["settled"])
        counts["remaining"] = max(0, found - sum(counts.values()))
        if store.kind == DATABASE and role == "recover" and after:  # Jobs that have failed since, or once more.
            counts["remaining"] = max(counts["remaining"], after.backlog - counts["excluded"])
    # More than was found at first, if items arrived during the run and were dealt with or are stuck too.
    return {"found": sum(counts.values()), **counts}
