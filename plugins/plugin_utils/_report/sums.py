"""Add up what is known of several stores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields

from ...module_utils._survey.queues import FollowUp
from .model import Counts, StoreReport, StoreState, Sums

_NO_SUMS = {"age": max, "waiting_age": max, "expires_in": min}


def add_up(stores: Sequence[StoreReport]) -> Sums:
    accounts = [store.account for store in stores if store.account]
    return Sums(
        before=_counts([store.before for store in stores]),
        after=_counts([store.after for store in stores]),
        now=_counts([store.now for store in stores]),
        account={name: sum(account[name] for account in accounts) for name in accounts[0]} if accounts else None,
        follow_up=_follow_up([store.follow_up for store in stores if store.follow_up]),
    )


def _counts(states: Sequence[StoreState | None]) -> Counts | None:
    known, total = [state for state in states if state], Counts()
    for name in (field.name for field in fields(Counts)):
        values = [getattr(state, name) for state in known if getattr(state, name) is not None]
        if values:
            setattr(total, name, _NO_SUMS[name](values) if name in _NO_SUMS else sum(values))
    return total if known or not states else None


def _follow_up(parts: Sequence[FollowUp]) -> FollowUp | None:
    if not parts:
        return None
    total = FollowUp(rate=round(sum(part.rate or 0 for part in parts), 2))
    for part in parts:
        total.add(part)
    times = [part.seconds_left for part in parts if part.seconds_left is not None]
    total.seconds_left = max(times) if len(times) == len(parts) else None
    return total
