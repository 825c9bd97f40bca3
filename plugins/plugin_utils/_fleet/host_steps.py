"""The steps of recover that change a host."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

from ...module_utils._common.errors import RecoveryError
from .._kinds.resolving import ResolvingKind
from .._run.state import OrderedStore
from .playbook import Playbook


def noting_failure(work: Callable[[Playbook], None], even_after_one: bool = False) -> Callable[[Playbook], None]:
    """A step whose fault goes into the report, which says it once for all hosts, instead of failing the task."""

    def step(playbook: Playbook) -> None:
        if even_after_one or not playbook.step.state.gave_up:
            try:
                work(playbook)
            except RecoveryError as error:
                _give_up(playbook, str(error))

    return step


def give_up(playbook: Playbook) -> None:
    """After a task that Ansible failed, as it does on Ctrl-C."""
    _give_up(playbook, str(playbook.step.settings.mapping("ansible_failed_result").get("msg") or "A step failed."))


def pause(playbook: Playbook) -> None:
    if any(store.is_stuck for store in playbook.step.state.stores):
        for kind, stores in _by_kind(playbook, playbook.step.state.ordered_stores):
            kind.pause(stores)


def recover_stores(playbook: Playbook) -> None:
    """Ordered stores come first, as decisions on them take no time."""
    play, stores = os.getppid(), playbook.step.state.readable
    for store in sorted(stores, key=lambda store: not isinstance(store, OrderedStore)):
        if store.needs_recover:
            if os.getppid() != play:  # Ansible's workers outlive a play that was killed.
                raise RecoveryError("The play was killed.")
            playbook.kinds[store.kind].recover(store)


def release(playbook: Playbook) -> None:
    """Tries everything, whatever fails."""
    owed = _by_kind(playbook, [store for store in playbook.step.state.ordered_stores if store.owes_release])
    problems = [problem for kind, stores in owed for problem in kind.release(stores)]
    if problems:
        raise RecoveryError(" ".join(dict.fromkeys(problems)))


def _by_kind(
    playbook: Playbook, stores: list[OrderedStore[Any]]
) -> Iterator[tuple[ResolvingKind[Any], list[OrderedStore[Any]]]]:
    for name, kind in playbook.resolving_kinds.items():
        if own := [store for store in stores if store.kind == name]:
            yield kind, own


def _give_up(playbook: Playbook, message: str) -> None:
    state = playbook.step.state
    state.gave_up = True
    if not any(error in message for store in state.stores for error in store.errors):
        state.errors.append(playbook.step.secrets.mask(message))
