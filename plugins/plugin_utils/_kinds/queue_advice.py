"""What a recover cannot do for a store of queues."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils._common.text import some
from .._run.commands import Advice, Commands
from .._run.state import QueueStore
from .._text import counted


def advise_on_set_aside(store: QueueStore, run_id: str, commands: Commands) -> Iterator[Advice]:
    what = f"A kill has set {counted(store.latest.set_aside, 'message')} of {store.name} aside"
    discard = commands.undo(run_id, recovery_discard=True, **commands.only(store.name))
    yield Advice("discard_set_aside", f"{what}. If the workers' log shows that they ran, discard them", [discard], True)
    restore = commands.undo(run_id, **commands.only(store.name))
    yield Advice("restore_set_aside", "If they did not run, put them back where they were", [restore], True)


def advise_on_repairs(host: str, store: QueueStore, module: str, commands: Commands) -> Iterator[Advice]:
    for problem in store.latest.repairs:
        repair = commands.module_on(host, store, module, queues=[problem.queue], kinds=[problem.kind])
        yield Advice("repair", f"Repair the queue {problem.queue} in {store.name} ({problem.kind})", [repair], True)


def advise_on_workers(store: QueueStore) -> Iterator[Advice]:
    queues = store.latest.queues
    if stalled := [name for name, queue in queues.items() if queue.stalled]:
        why = f"Start the workers of {some(stalled, 3)} in {store.name}, or add more: messages wait there unread"
        yield Advice("stalled", why, [], first=True)
    if poisoned := [name for name, queue in queues.items() if queue.poison]:
        why = (
            f"Read the log of the workers of {some(poisoned, 3)} in {store.name}: "
            "they take the same messages again and again, and never finish them"
        )
        yield Advice("poison", why, [])


def advise_on_found_queues(store: QueueStore, commands: Commands) -> Iterator[Advice]:
    for source, owners in store.latest.found_queues().items():
        why = f"Replay the failed jobs of {some(owners, 3)} in {store.name}, with the dead letters in {some([source])}"
        named = [source] if "," in source else source
        yield Advice("dead_letters", why, [commands.recover(recovery_dead_letters=named, **commands.only(store.name))])
