"""hookd's routes. hookd sends their backlog itself, so recover holds them, resolves, releases and waits.

A hold is a file that names its owner, so it is its own record on the host.
"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from functools import cached_property

from ...module_utils._common.route_marker import JOURNAL, LEDGER
from ...module_utils._survey.entries import Entry, only
from ...module_utils._survey.file_readings import RouteReading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.modules import Result
from .._run.state import HOLDER, OrderedStore
from .files import advise_on_quarantine, put_back, quarantined_causes, receiver_check
from .journal import PENDING_LIMIT
from .resolving import HOOKD, LEDGERS, ResolvingKind, decision_command

Route = OrderedStore[RouteReading]


class RouteKind(ResolvingKind[RouteReading]):
    name = "route"
    variable = HOOKD
    column = "ROUTES"
    tags = ("hookd",)
    gate_limit = PENDING_LIMIT
    reading_type = RouteReading

    def entry_options(self) -> Options:
        return {"path": {}}

    def listed(self) -> dict[int, Entry]:
        """One entry, for all routes of the host's hookd."""
        return {0: {"path": self.state_dir}} if self.state_dir else {}

    def identify(self, index: int, entry: Entry, reading: RouteReading) -> Route:
        if reading.error:
            return OrderedStore(self.name, f"{entry['path']}/*", index, reading)
        return OrderedStore(self.name, reading.route, index, reading, path=f"{entry['path']}/{reading.route}/{LEDGER}")

    @cached_property
    def _ledger_entries(self) -> dict[str, Entry]:
        return {posixpath.normpath(entry["path"]): entry for entry in self.step.settings.mappings(LEDGERS)}

    def ledger_entry(self, store: Route) -> Entry:
        return {**self._ledger_entries.get(str(store.path), {}), "path": store.path}

    def plan(self, stores: Sequence[Route]) -> None:
        super().plan(stores)
        for store in stores:
            reading = store.before
            store.owes_release = HOLDER in reading.held_by
            # A busy route nearly always has a hook on its way.
            store.is_flowing = not reading.uncertain and not reading.held_by and (reading.age or 0) <= 1
            if quarantined_causes(store, self.scope.causes):
                store.has_work, store.is_flowing, store.actions = True, False, []

    def has_sender(self, store: Route) -> bool:
        return bool(store.before.backlog) and store.before.served and set(store.before.held_by) <= {HOLDER}

    def health_check(self, store: Route) -> Entry | None:
        route = self.step.settings.mapping("hook_daemon_routes").get(store.name) or {}
        self.step.secrets.add(route, self.secret_keys)
        return receiver_check({**only(route, "receiver"), **only(self.ledger_entry(store), "health_url")})

    def pause(self, stores: Sequence[Route]) -> None:
        for store in stores:
            store.owes_release = store.paused = True
            store.actions.append("held during the recovery")
        self._set(stores, "held").require()

    def recover(self, store: Route) -> None:
        for args in self.resolutions(store):
            self.resolve(store, args, redelivers=False)
        journal = f"{posixpath.dirname(str(store.path))}/{JOURNAL}"
        store.found = put_back(self.step, store, {"path": journal}, self.scope.causes)

    def release(self, stores: Sequence[Route]) -> list[str]:
        error = self._set(stores, "running").error
        for store in () if error else stores:
            store.owes_release, store.paused = False, True
            if HOLDER in store.before.held_by:
                store.actions.append("released from the hold of an interrupted run")
        return [error] if error else []

    def _set(self, stores: Sequence[Route], state: str) -> Result:
        args = {"state_dir": self.state_dir, "name": [store.name for store in stores], "owner": HOLDER, "state": state}
        return self.step.modules.call("hookd_route", args)

    def is_draining(self, store: Route, reading: RouteReading) -> bool:
        if any(doubt not in store.before.doubts for doubt in reading.doubts):
            store.errors.append("A send after the release was not accepted, and blocks the route.")
        return reading.served and not reading.uncertain

    def can_move(self, store: Route) -> bool:
        reading = store.latest
        return (
            bool(reading.backlog or reading.damaged) and reading.served and not (reading.uncertain or reading.held_by)
        )

    def advise(self, host: str, store: Route, commands: Commands) -> Iterator[Advice]:
        reading, directory = store.latest, posixpath.dirname(str(store.path))
        yield from super().advise(host, store, commands)
        if not (self.step.check_mode and store.settled):
            yield from _advise_on_refusal(host, store, f"{directory}/{JOURNAL}", commands)
        if reading.stalled and self.can_move(store):
            why = (
                f"Mend the receiver of the route {store.name} on {host}: it is down, or never takes one request. "
                "`journalctl -u hookd` there has its answers. hookd then goes on by itself"
            )
            yield Advice("stalled", why, [], first=True)
        for owner in reading.held_by:
            if owner != HOLDER:
                route = {"state_dir": posixpath.dirname(directory), "name": store.name, "owner": owner}
                release = commands.module([host], "outage.recovery.hookd_route", **route, state="running")
                yield Advice("release", f"If {owner!r} agrees, release the route {store.name} on {host}", [release])
        if reading.backlog and not reading.served:
            install = commands.playbook("install_hook_daemon", limit=host)
            yield Advice("start_hookd", f"Get hookd running with the route {store.name} on {host}", [install])
        yield from advise_on_quarantine(host, store, f"{directory}/{JOURNAL}", commands)


def _advise_on_refusal(host: str, store: Route, journal: str, commands: Commands) -> Iterator[Advice]:
    """It is known not to have arrived, so recording that it did would lose it."""
    for doubt in (doubt for doubt in store.latest.doubts if doubt.refused):
        status = f" with HTTP {doubt.code}" if (doubt.code or 0) >= 300 else ""
        why = (
            f"Mend the receiver of the route {store.name} on {host}, or its address or credentials. It keeps refusing "
            f"{doubt.id!r}{status}, which hookd is still trying. `journalctl -u hookd` there has its answers"
        )
        yield Advice("refused", why, [], first=True)
        if store.latest.webhooks:
            options = {"path": journal, "match": {"id": doubt.id}, "reason": f"refused{status}"}
            why = f"If only {doubt.id!r} is at fault, keep it in the quarantine, so that what waits behind it can go"
            yield Advice("set_aside", why, [commands.module([host], "outage.recovery.journal_quarantine", **options)])
        why = f"If only {doubt.id!r} is at fault and is not needed, delete it, so that what waits behind it can go"
        yield Advice("dismiss", why, [decision_command(host, store, commands, "dismiss", [doubt])])
