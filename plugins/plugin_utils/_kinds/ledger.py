"""Ledgers: files that say which ids were sent. A ledger's service is stopped for no longer than a change takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.entries import MUST_EXIST, Entry, only, without
from ...module_utils._survey.file_readings import LedgerReading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options, absolute
from .._run.modules import Result
from .._run.sending import limit_of, send, send_canary_first
from .._run.state import OrderedStore
from .files import receiver_check
from .kind import GateLimit
from .resolving import LEDGERS, PLAYBOOK_OPTIONS, ResolvingKind, ledger_entry_options, without_stale

Ledger = OrderedStore[LedgerReading]


class LedgerKind(ResolvingKind[LedgerReading]):
    name = "ledger"
    variable = LEDGERS
    column = "LEDGERS"
    tags = ("ledgers", "ledger")
    gate_limit = GateLimit("recovery_gate_max_queued", "undelivered id", None)
    reading_type = LedgerReading
    distinct_by = ("path", "prefix")

    def entry_options(self) -> Options:
        return ledger_entry_options()

    def checked(self, entry: Entry, where: str) -> Entry:
        return {**entry, "path": absolute(entry.get("path"), f"{where}.path")}

    @cached_property
    def entries(self) -> dict[int, Entry]:
        """A route is counted once, as a route. Listing its ledger only gives it a standing probe."""
        return {index: entry for index, entry in super().entries.items() if not self.is_route_ledger(entry["path"])}

    def to_read(self, index: int) -> Entry:
        return only(self.entries[index], "path", "prefix", "search", *MUST_EXIST)

    def identify(self, index: int, entry: Entry, reading: LedgerReading) -> Ledger:
        return OrderedStore(
            self.name, entry["path"], index, reading, path=entry["path"], has_receiver="receiver" in entry
        )

    def ledger_entry(self, store: Ledger) -> Entry:
        return self.entries[store.index]

    def plan(self, stores: Sequence[Ledger]) -> None:
        super().plan(stores)
        for store in stores:
            store.owes_release = store.before.stopped_by_recover

    def has_sender(self, store: Ledger) -> bool:
        return bool(store.before.backlog) and (store.has_receiver or store.sends_by_itself)

    def health_check(self, store: Ledger) -> Entry | None:
        return receiver_check(self.ledger_entry(store))

    def recover(self, store: Ledger) -> None:
        entry, resolutions = self.ledger_entry(store), self.resolutions(store)
        dispatch = without(entry, *PLAYBOOK_OPTIONS, "search") if store.has_work and "receiver" in entry else None
        calls = [("ledger_resolve", args) for args in resolutions]
        calls += [("ledger_dispatch", dispatch)] if dispatch else []
        if "service" in entry and self._would_change(store, calls):
            self._stop_service(store, entry)
        for args in resolutions:
            self.resolve(store, args, redelivers=True)
        if dispatch:
            self._dispatch(store, dispatch)
        # After a failure above, the step `release` does this.
        for problem in self.release([store] if store.owes_release else []):
            raise RecoveryError(problem)

    def _would_change(self, store: Ledger, calls: list[tuple[str, Entry]]) -> bool:
        """Also finds a bad option or id before the service is stopped for it."""
        changes = False
        for module, args in calls:
            args, stale = without_stale(store, args)
            result = self.step.modules.call(module, args, rehearse=True)
            store.errors += [result.error] if result.error else []
            changes |= result.require()["changed"] or bool(stale)
        return changes

    def _dispatch(self, store: Ledger, args: Entry) -> None:
        def dispatch(options: Entry) -> Result:
            return send(self.step, store, "ledger_dispatch", options, counted="delivered")

        if self.step.check_mode and store.settled >= store.before.uncertain > 0:
            # The module would see the ids that the plan has only pretended to resolve.
            self.step.modules.call("ledger_dispatch", args, rehearse=True).require()
            queued, limit = store.before.backlog - store.done.total, limit_of(self.step, store, args)
            self._count(store, queued if limit is None else min(queued, limit))
            return
        for result in send_canary_first(self.step, store, args, dispatch, counted="delivered"):
            self._count(store, result.count("delivered"))
            self.require_accepted(store, result)

    def _count(self, store: Ledger, delivered: int) -> None:
        store.done.delivered += delivered
        store.actions.append(f"{delivered} dispatched")

    def _stop_service(self, store: Ledger, entry: Entry) -> None:
        store.owes_release = store.paused = True  # From now on, even if the answer never comes back.
        result = self._set_service(entry, "stopped").require()
        store.owes_release = result["stopped_by_recover"]
        if result["changed"]:
            store.actions.append(f"service {entry['service']} stopped")

    def release(self, stores: Sequence[Ledger]) -> list[str]:
        return [problem for problem in map(self._resume_service, stores) if problem]

    def _resume_service(self, store: Ledger) -> str | None:
        entry = self.ledger_entry(store)
        if "service" not in entry:
            return f"An interrupted run stopped the service of {store.name}. Give the ledger its `service` again."
        result = self._set_service(entry, "resumed")
        if not result.error:
            store.owes_release, store.paused = False, True
            if result["changed"] or self.step.check_mode:
                store.actions.append(f"service {entry['service']} started again")
        return result.error

    def _set_service(self, entry: Entry, state: str) -> Result:
        return self.step.modules.call("ledger_service", {**only(entry, "path", "prefix", "service"), "state": state})

    def is_draining(self, store: Ledger, reading: LedgerReading) -> bool:
        """Even if it is not served: a service that was just started may not have taken the lock yet."""
        return not reading.uncertain

    def can_move(self, store: Ledger) -> bool:
        return not store.latest.uncertain and bool(store.latest.backlog) and self.has_sender(store)

    def advise(self, host: str, store: Ledger, commands: Commands) -> Iterator[Advice]:
        yield from super().advise(host, store, commands)
        if store.latest.backlog and not store.latest.uncertain and not self.has_sender(store):
            why = f"Nothing sends the ids of {store.path}. Start its service, or give its entry a `receiver`"
            yield Advice("no_sender", why, [])
