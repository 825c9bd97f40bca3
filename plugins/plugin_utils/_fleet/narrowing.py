"""Keep a run to the stores that have what its variables name. The others are not touched."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.queues import NOT_LOOKED_AT
from ...module_utils._survey.reading import Reading
from .._run.scope import CAUSE, DEAD_LETTERS, OPTIONS, SEARCH, STORE, Scope
from .._run.state import HostState, Store
from .._text import one_line
from .playbook import Playbook
from .reading import read_into

_MOST_CHOICES = 20


def narrow(playbook: Playbook, state: HostState) -> None:
    """After the first reading. A store that is not known stays, as it may have what is named."""
    scope = playbook.scope
    state.stores = [store for store in state.stores if scope.store in (None, store.name)]
    if scope.dead_letters:
        _name_found_queues(playbook, state)
    if scope.causes:
        _keep_causes(playbook, state)
    if scope.search and playbook.name == "recover":
        state.stores = [one for one in state.stores if _is_unknown(one) or one.before.backlog or one.before.quarantined]


def refuse_unknown_names(playbook: Playbook, fleet: Sequence[HostState]) -> None:
    """Once all hosts have been read. If a store is unknown, the report says that."""
    if playbook.step.later_hosts() or any(state.unknown or any(map(_is_unknown, state.stores)) for state in fleet):
        return
    choices = {name: about for state in fleet for name, about in state.choices.items()}
    for variable, names, what, others in (
        (DEAD_LETTERS, playbook.scope.dead_letters, "dead-letter queue that was found", "Those that were found"),
        (CAUSE, playbook.scope.causes, "cause", "The causes"),
    ):
        known = [about for name, about in choices.items() if name.startswith(f"{variable} ")]
        missing = [name for name in names if f"{variable} {name}" not in choices]
        absent = f"{variable} has {', '.join(missing)}, which is no {what} on these stores, or has nothing left."
        if missing and len(missing) < len(names):  # As when a run was killed after it had finished one of them.
            playbook.step.modules.warn([one_line(f"{absent} The run goes on with the others.")])
        elif missing:
            listed = "; ".join(known[:_MOST_CHOICES]) + ("; and more in a survey" if known[_MOST_CHOICES:] else "")
            is_late = any(store.handled for state in fleet for store in state.stores)
            raise RecoveryError(
                one_line(
                    f"{absent} "
                    + ("Earlier batches of `serial` have run. " if is_late else "Nothing was changed. ")
                    + (f"{others} are: {listed}" if known else "There is none.")
                )
            )


def is_one_off(playbook: Playbook) -> bool:
    """Whether its counts are those of one question, and so must not pass for the stores' in the metrics."""
    given = set(playbook.scope.given)
    return bool(given & {SEARCH, CAUSE, DEAD_LETTERS} or given & {STORE, OPTIONS} & playbook.step.settings.typed)


def _name_found_queues(playbook: Playbook, state: HostState) -> None:
    names, kept = playbook.scope.dead_letters, set()
    for store in state.queue_stores:
        found = store.before.nameable_queues()
        state.choices.update({f"{DEAD_LETTERS} {name}": name for name in found})
        if not found.keys().isdisjoint(names):
            playbook.queue_kinds[store.kind].name_found_queues(store, names)
            kept.add((store.kind, store.index))
    unread = [store for store in state.queue_stores if store.unknown]
    read_into(playbook, state, first=True, only=kept)
    state.stores += unread


def _keep_causes(playbook: Playbook, state: HostState) -> None:
    wanted = set(playbook.scope.causes)
    seen = [store.before for store in state.stores]
    filtered = {(store.kind, store.index) for store in state.queue_stores}
    if filtered and not wanted <= {one for reading in seen for one in _causes(reading)}:
        # Those readings have only the causes that were named, and the error is to list the others.
        survey = Playbook(playbook.step, Scope(playbook.step.settings, set(playbook.scope.honoured) - {CAUSE}))
        whole = HostState(state.host, kinds=state.kinds)
        read_into(survey, whole, first=True, only=filtered)
        seen += [store.before for store in whole.stores]
    for reading in seen:
        state.choices.update({f"{CAUSE} {one}": f"{one} ({label})" for one, label in _causes(reading).items()})
    # Failures that could not be looked at, as after an interrupted replay, may have any cause.
    unread = [store for store in state.queue_stores if NOT_LOOKED_AT in store.before.causes]
    for one in wanted if unread else ():
        state.choices.setdefault(f"{CAUSE} {one}", one)
    state.stores = [
        store for store in state.stores if _is_unknown(store) or store in unread or wanted & set(_causes(store.before))
    ]


def _causes(reading: Reading) -> dict[str, str]:
    return {str(detail.id): label for label, detail in reading.details.items()}


def _is_unknown(store: Store[Reading]) -> bool:
    return bool(store.unknown or store.before.unknown)
