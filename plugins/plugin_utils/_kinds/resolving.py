"""What ledgers and hookd's routes have in common: ids of which nobody knows whether they arrived."""

from __future__ import annotations

import posixpath
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.route_marker import LEDGER
from ...module_utils._common.text import some
from ...module_utils._ledger.expectation import SENDS_AGAIN
from ...module_utils._ledger.options import dispatch_options, resolve_options
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.file_readings import Doubt, LedgerReading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options, absolute, check_entry
from .._run.modules import Result
from .._run.outcome_counts import OutcomeCounts
from .._run.reading import FILES_ONLY
from .._run.sending import note_cause, note_stop, send
from .._run.state import OrderedStore
from .files import FILE_OPTIONS, RECEIVER_SECRETS
from .kind import StoreKind

L = TypeVar("L", bound=LedgerReading)
LEDGERS, HOOKD, RESOLVE = "recovery_ledgers", "recovery_hookd", "recovery_resolve"
# Keys of a ledger's entry that `ledger_dispatch` does not get.
PLAYBOOK_OPTIONS: Options = {**FILE_OPTIONS, "service": {}, "probe": {}, "probe_secret_headers": {}}


def ledger_entry_options() -> Options:
    return {**dispatch_options({}), **PLAYBOOK_OPTIONS}


class ResolvingKind(StoreKind[OrderedStore[L]]):
    secret_keys = RECEIVER_SECRETS
    survey_module = FILES_ONLY

    @abstractmethod
    def ledger_entry(self, store: OrderedStore[L]) -> Entry:
        """Its entry of recovery_ledgers, or one with only its path."""

    @abstractmethod
    def has_sender(self, store: OrderedStore[L]) -> bool:
        """Whether it has a backlog that something will send."""

    def pause(self, stores: Sequence[OrderedStore[L]]) -> None:
        """Keep them from sending while the host's other stores are recovered. Set `owes_release` first."""
        return

    @abstractmethod
    def release(self, stores: Sequence[OrderedStore[L]]) -> list[str]:
        """Undo the pause of stores that have `owes_release`. Tries all of them, and returns what went wrong."""

    @abstractmethod
    def is_draining(self, store: OrderedStore[L], reading: L) -> bool:
        """False if waiting would not help."""

    @cached_property
    def state_dir(self) -> str | None:
        path = self.step.settings.get(HOOKD)
        return None if path is None else absolute(path, HOOKD)

    def is_route_ledger(self, path: str) -> bool:
        route, name = posixpath.split(path)
        return name == LEDGER and posixpath.dirname(route) == self.state_dir

    @cached_property
    def _decisions(self) -> list[Entry]:
        """The entries of recovery_resolve that are for this host."""
        settings, host = self.step.settings, self.step.host
        entries = settings.mappings(RESOLVE)
        self.step.secrets.add(entries, self.secret_keys)
        for index, entry in enumerate(entries):
            where = f"{RESOLVE}[{index}]"
            check_entry(entry, {**resolve_options({}), "host": {}}, where)
            entry["path"] = absolute(entry.get("path"), f"{where}.path")
            if not isinstance(entry.get("ids"), list) or "resolution" not in entry or "all_uncertain" in entry:
                raise RecoveryError(f"{where} must give a list of `ids` and a `resolution`: recover decides nothing.")
            if entry.get("host", host) != host and entry["host"] not in self.step.task.variables["groups"]["all"]:
                raise RecoveryError(f"{where}.host must be the name of one host of the inventory.")
            if entry["resolution"] in SENDS_AGAIN and "expected_stamp" not in entry:
                raise RecoveryError(
                    f"{where} needs `expected_stamp`, so that a retry does not send the ids yet again. "
                    "The survey prints the command with it."
                )
        return [without(entry, "host") for entry in entries if entry.get("host", host) == host]

    def _decisions_on(self, store: OrderedStore[L]) -> list[Entry]:
        prefix = self.ledger_entry(store).get("prefix", "serve:")
        return [one for one in self._decisions if one["path"] == store.path and one.get("prefix", prefix) == prefix]

    def plan(self, stores: Sequence[OrderedStore[L]]) -> None:
        paths = {store.path for store in self.step.state.stores if store.kind == self.name}
        decided = self.step.state.decided_paths
        for decision in self._decisions:
            decided[decision["path"]] = decided.get(decision["path"]) or decision["path"] in paths
        for store in stores:
            store.has_decisions = bool(self._decisions_on(store))
            store.has_work = self._gets_unblocked(store) if store.before.uncertain else self.has_sender(store)
            if self.scope.filters and store.has_work:
                store.has_work = False
                store.actions.append("not sent, as its items go in order. A recover without a filter sends them all")

    def _gets_unblocked(self, store: OrderedStore[L]) -> bool:
        reading, entry = store.before, self.ledger_entry(store)
        named = {str(one) for decision in self._decisions_on(store) for one in decision["ids"]}
        listed_all = len(reading.blocked_by) == reading.uncertain
        settles = bool(named & set(reading.blocked_by) if listed_all else named)
        return settles or "probe" in entry or bool(entry.get("idempotent"))

    def resolutions(self, store: OrderedStore[L]) -> list[Entry]:
        """The calls of `ledger_resolve`: what people have decided, then the standing probe for what is in doubt."""
        settings, entry = self.step.settings, self.ledger_entry(store)
        common = {**only(entry, "path", "prefix", "lock_timeout"), "operator": settings.operator}
        borrowed = {"redeliver": only(entry, "receiver"), "probe": only(entry, "probe", "probe_secret_headers")}
        reason = settings.reason or "named in recovery_resolve, with no reason given"
        calls = [
            {**common, "reason": reason, **borrowed.get(str(decision["resolution"]), {}), **decision}
            for decision in (self._decisions_on(store) if store.has_decisions else ())
        ]
        if "probe" in entry and store.before.uncertain and store.has_work:
            reason = "the ledger's standing probe" + (f"; {settings.reason}" if settings.reason else "")
            calls.append(
                {**common, **borrowed["probe"], "all_uncertain": True, "resolution": "probe", "reason": reason}
            )
        return calls

    def resolve(self, store: OrderedStore[L], args: Entry, redelivers: bool) -> None:
        """`redelivers` says whether the module sends a redelivery itself."""
        if self.step.check_mode and "all_uncertain" in args:
            store.actions.append("ask the probe about what is uncertain")
            return
        args, stale = without_stale(store, args) if self.step.check_mode else (args, [])
        resolution = args["resolution"]
        result = send(self.step, store, "ledger_resolve", args, "resolved" if resolution == "redeliver" else "")
        note_stop(store, result)
        resolved = result.get("resolved", []) + stale
        if resolved:
            store.actions.append(f"{some(resolved, 5)} resolved: {resolution}")
        store.settled += len(resolved)
        if resolution == "dismiss":
            store.done.excluded += len(resolved)
        elif resolution == "delivered" or (resolution == "redeliver" and redelivers):
            store.done.delivered += len(resolved)
        self.require_accepted(store, result)

    def require_accepted(self, store: OrderedStore[L], result: Result) -> None:
        """The modules only warn of a send that ended in doubt. For a first host, that is a failure."""
        for cause in result.get("causes", ()):
            note_cause(self.step, store, cause["cause"], cause["count"])
        result.require()
        if result["causes"] and result["blocked"]:
            store.errors.append(
                f"An attempt ended with {result['causes'][-1]['cause']}, so nobody knows if it arrived."
            )

    def count_outcomes(self, store: OrderedStore[L]) -> OutcomeCounts:
        before, after, counts = store.before, store.after, replace(store.done)
        put_back = store.found or 0
        found = before.backlog + before.damaged + put_back
        if after is None or after.error:
            counts.uncertain = max(0, before.uncertain - store.settled)
            counts.remaining = max(0, found - counts.total)
            return counts
        # hookd and a ledger's service deliver too, and only the difference between two readings shows that.
        left = 0 if after.caught_up(before) else after.backlog
        counts.uncertain = after.uncertain
        counts.remaining = max(0, left - after.uncertain) + after.damaged
        counts.quarantined = max(0, after.quarantined - before.quarantined + put_back)
        counts.delivered += max(0, found - counts.total)
        return counts

    def advise(self, host: str, store: OrderedStore[L], commands: Commands) -> Iterator[Advice]:
        doubts = [doubt for doubt in store.latest.doubts if not doubt.refused]
        if not doubts or (self.step.check_mode and store.settled >= store.latest.uncertain):
            return

        record = partial(decision_command, host, store, commands)
        rejected = [doubt for doubt in doubts if doubt.code and 400 <= doubt.code < 500]
        if rejected:
            why = (
                f"The receiver refused {some([doubt.id for doubt in rejected], 3)} from {host} with HTTP "
                f"{rejected[0].code}. If it will never take that, give up on it, so that what waits behind it can go"
            )
            yield Advice("dismiss", why, [record("dismiss", rejected)])
        why = (
            f"Find out whether {some([doubt.id for doubt in doubts], 3)} from {host} arrived. "
            "The first command records that it did. The second queues it to be sent again"
        )
        yield Advice("resolve", why, [record("delivered", doubts), record("requeue", doubts)])


def decision_command(
    host: str, store: OrderedStore[L], commands: Commands, resolution: str, doubts: Sequence[Doubt]
) -> str:
    entries = [
        {
            "host": host,
            "path": store.path,
            "ids": [doubt.id for doubt in doubts if doubt.stamp == stamp],
            "resolution": resolution,
            "expected_stamp": stamp,
        }
        for stamp in sorted({doubt.stamp for doubt in doubts})
    ]
    return commands.playbook("recover", limit=host, recovery_resolve_only=True, recovery_resolve=entries)


def without_stale(store: OrderedStore[L], args: Entry) -> tuple[Entry, list[str]]:
    """Until the service has stopped, a module takes stale ids for in flight, and refuses them."""
    stale = [str(one) for one in args.get("ids", ()) if str(one) in store.before.stale]
    return ({**args, "ids": [one for one in args["ids"] if str(one) not in stale]} if stale else args), stale
