"""`ledger_resolve`: record what a person or a probe knows about uncertain ids."""

from __future__ import annotations

from contextlib import ExitStack, closing
from typing import Any

from .._common.errors import RecoveryError
from .._common.identity import default_operator
from .._common.route_marker import route_of
from .._common.text import printable, some
from .._delivery.outcome import Attempts, Outcome
from .._delivery.pacing import Budget
from .._delivery.probe import Probe
from .._delivery.receiver import Receiver
from .audit import Audit
from .ledger import Ledger
from .record import CC, DELIVERED, DISPATCHING, QUEUED, UNCERTAIN, Record
from .sending import id_parcel, id_receiver, send
from .store import LedgerFile, edit, open_ledger

# Each resolution, and the state in which an id needs it no more (besides `delivered`).
RESOLUTIONS = {"delivered": DELIVERED, "requeue": QUEUED, "redeliver": DELIVERED, "dismiss": CC, "probe": QUEUED}


def resolve(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    if not (params["reason"] or "").strip():
        raise RecoveryError("reason is empty. Say how you know, for the audit file.")
    if (params["ids"] is None) != bool(params["all_uncertain"]):
        raise RecoveryError("Give either ids or `all_uncertain: true`.")
    if (params["probe"] is not None) != (params["resolution"] == "probe"):
        raise RecoveryError("`resolution: probe` and the option probe go together. Give both or neither.")

    with ExitStack() as stack:
        run = _Resolution(params, stack.enter_context(Budget.from_options(params, check_mode)))
        if run.resolution == "probe":
            run.probe = Probe(params["probe"], params["probe_secret_headers"])
        if run.resolution == "redeliver":
            run.receiver = stack.enter_context(closing(id_receiver(params["receiver"])))
        return edit(params, check_mode, run.rehearse, run.perform)


class _Resolution:
    def __init__(self, params: dict[str, Any], budget: Budget) -> None:
        self._params = params
        self._budget = budget
        self._on_route = route_of(params["path"]) is not None
        self._attempts = Attempts(params["max_consecutive_failures"])
        self._warnings: list[str] = []
        self.resolution: str = params["resolution"]
        self.probe: Probe | None = None
        self.receiver: Receiver | None = None
        if self._on_route and self.resolution == "redeliver":
            self.resolution = "requeue"  # Only hookd sends a route's requests.

    def rehearse(self, ledger: Ledger) -> dict[str, Any]:
        """Asks and sends nothing, and assumes that each id would be settled."""
        ids = self._select(ledger)
        allowed = self._budget.allowed(len(ids))
        for record_id in ids[:allowed]:
            ledger.put(record_id, self._decided(ledger.records[record_id]))
        return self._result(ledger, ids, "limit" if allowed < len(ids) else None)

    def perform(self, file: LedgerFile, ledger: Ledger) -> dict[str, Any]:
        ids = self._select(ledger)
        who = self._params["operator"] or default_operator()
        audit = Audit(file, who=who, why=self._params["reason"], resolution=self.resolution)
        try:
            if self.receiver:
                stopped = self._redeliver(file, ledger, ids, audit, self.receiver)
            else:
                stopped = self._decide(ledger, ids, audit)
        except RecoveryError as error:
            raise RecoveryError(str(error), self._result(ledger, ids, None)) from error
        if self._attempts.fatal:
            raise RecoveryError(f"{file.path}: {self._attempts.fatal}", self._result(ledger, ids, "receiver"))
        return self._result(ledger, ids, stopped)

    def _select(self, ledger: Ledger) -> list[str]:
        """The ids to resolve. One that cannot be resolved is an error before any is touched."""
        if self._params["all_uncertain"]:
            ids = ledger.ids(UNCERTAIN)
        else:
            named = list(dict.fromkeys(self._params["ids"]))
            self._refuse_unknown(ledger, [record_id for record_id in named if record_id not in ledger.records])
            done = {DELIVERED, RESOLUTIONS[self.resolution]}
            ids = [name for name in named if name in ledger.records and ledger.records[name].state not in done]
        expected = self._params["expected_attempt"]
        for record_id in ids:
            record = ledger.records[record_id]
            if record.state != UNCERTAIN:
                raise RecoveryError(
                    f"{ledger.path}: {some([record_id])} is {record.state}, and only an uncertain id can be resolved. "
                    "Nothing was changed. See ledger_info for the ids that block."
                )
            if expected is not None and record.attempt != expected:
                raise RecoveryError(
                    f"{ledger.path}: {some([record_id])} is at attempt {record.attempt}, but expected_attempt is "
                    f"{expected}. Nothing was changed. Find out what became of attempt {record.attempt}, then decide."
                )
        return ids

    def _refuse_unknown(self, ledger: Ledger, missing: list[str]) -> None:
        if missing and self._on_route:
            # hookd prunes a record once it is settled, and a retried pipeline must still pass.
            with open_ledger(ledger.path, ledger.prefix) as file:
                resolved = Audit(file).resolved_ids()
            missing = [record_id for record_id in missing if record_id not in resolved]
        if missing:
            raise RecoveryError(
                f"{ledger.path} has no record {some(missing)} under the prefix {ledger.prefix!r}. Nothing was changed. "
                "If an id looks like a number or a time, quote it: YAML reads 0123 as 83 and 12:30 as 750."
            )

    def _decided(self, record: Record) -> Record:
        if self.resolution == "requeue":
            return record.moved_to(QUEUED)
        if self.resolution == "dismiss":
            return Record.new(CC)
        return Record.new(DELIVERED, rc=0, redelivered=1) if self.resolution == "redeliver" else record.delivered()

    def _decide(self, ledger: Ledger, ids: list[str], audit: Audit) -> str | None:
        """However many ids there are, this makes one audit write and leaves one save."""
        changes = []
        stopped = None
        for done, record_id in enumerate(ids):
            stopped = self._take_turn(done, len(ids))
            if stopped:
                break
            before = ledger.records[record_id]
            after = self._ask(self.probe, record_id, before) if self.probe else self._decided(before)
            if after:
                changes.append((record_id, before, after))
        audit.write(changes)
        for record_id, dummy, after in changes:
            ledger.put(record_id, after)
        return stopped

    def _ask(self, probe: Probe, record_id: str, record: Record) -> Record | None:
        arrived, answer = probe.ask(record_id, min(probe.timeout, self._budget.seconds_left()))
        if arrived is None:
            if len(self._warnings) < 5:
                self._warnings.append(f"The probe said neither yes nor no about {some([record_id])}: {answer}.")
            return None
        return record.delivered() if arrived else record.moved_to(QUEUED)

    def _redeliver(
        self, file: LedgerFile, ledger: Ledger, ids: list[str], audit: Audit, receiver: Receiver
    ) -> str | None:
        for done, record_id in enumerate(ids):
            stopped = "receiver" if self._attempts.fatal else self._take_turn(done, len(ids))
            if stopped:
                return stopped
            before = ledger.records[record_id]
            in_flight = Record.new(DISPATCHING, attempt=before.next_attempt)
            audit.write([(record_id, before, in_flight)])
            attempt = send(file, ledger, [record_id], receiver, id_parcel(ledger, [record_id]), self._budget)
            self._attempts.add(attempt)
            audit.write([(record_id, before, ledger.records[record_id])], outcome=attempt.outcome.value)
            if attempt.outcome is Outcome.NOT_TAKEN:
                self._budget.postpone(attempt.retry_after)
        return None

    def _take_turn(self, done: int, total: int) -> str | None:
        self._budget.report(done, total - done)
        stopped = self._budget.wait_turn()
        if not stopped:
            self._budget.spend()
        return stopped

    def _result(self, ledger: Ledger, ids: list[str], stopped: str | None) -> dict[str, Any]:
        return {
            "resolved": [printable(name) for name in ids if ledger.records[name].state != UNCERTAIN],
            "unresolved": [printable(name) for name in ids if ledger.records[name].state == UNCERTAIN],
            "causes": self._attempts.causes(),
            "stopped": stopped,
            "warnings": self._warnings + self._attempts.warnings(),
        }
