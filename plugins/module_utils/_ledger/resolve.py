"""`ledger_resolve`: record what a person or a probe knows about uncertain ids."""

from __future__ import annotations

import time
from contextlib import ExitStack, closing
from typing import Any, TypedDict

from .._common.errors import RecoveryError, explain
from .._common.identity import default_operator
from .._common.processes import Process
from .._common.route_marker import route_of
from .._common.text import printable, some
from .._delivery.options import DeliveryParams
from .._delivery.outcome import Attempts, Outcome
from .._delivery.pacing import Budget, LongRunParams
from .._delivery.probe import Probe
from .._delivery.receiver import Receiver
from .audit import Audit, read_resolutions
from .expectation import SENDS_AGAIN, expected_stamp, failed_again, require_stamp, wait_for_a_new_stamp
from .ledger import Ledger
from .probing import CheckedProbe
from .record import CC, DELIVERED, DISPATCHING, QUEUED, UNCERTAIN, Record
from .running import still_sending
from .sending import id_receiver, outgoing_ids, send
from .store import LedgerFile, WriterParams, edit

# Each resolution, and the state in which an id needs it no more (besides `delivered`).
RESOLUTIONS = {"delivered": DELIVERED, "requeue": QUEUED, "redeliver": DELIVERED, "dismiss": CC, "probe": QUEUED}
_IN_DOUBT = (UNCERTAIN, DISPATCHING)
_PROBES_SAVED_EVERY = 1.0  # Seconds.
_MOST_LISTED = 100


class ResolveParams(WriterParams, LongRunParams, DeliveryParams):
    ids: list[str] | None
    all_uncertain: bool
    resolution: str
    reason: str
    operator: str | None
    expected_stamp: object
    probe: object
    probe_secret_headers: dict[str, object] | None


class FailedAgain(TypedDict):
    id: str
    stamp: str


def resolve(params: ResolveParams, check_mode: bool) -> dict[str, Any]:
    if not (params["reason"] or "").strip():
        raise RecoveryError("reason is empty. Say how you know, for the audit file.")
    if (params["ids"] is None) != bool(params["all_uncertain"]):
        raise RecoveryError("Give either ids or `all_uncertain: true`.")
    if (params["probe"] is not None) != (params["resolution"] == "probe"):
        raise RecoveryError("`resolution: probe` and the option probe go together. Give both or neither.")

    with ExitStack() as stack:
        budget = stack.enter_context(Budget.from_options(params, check_mode))
        run = _Resolution(params, budget)
        if run.resolution == "probe":
            run.probe = CheckedProbe(Probe(params["probe"], params["probe_secret_headers"]), budget)
        if run.resolution == "redeliver":
            run.receiver = stack.enter_context(closing(id_receiver(params["receiver"])))
        return edit(params, check_mode, run.dry_run, run.perform, params["deadline"])


class _Resolution:
    def __init__(self, params: ResolveParams, budget: Budget) -> None:
        self._params = params
        self._budget = budget
        self._expected_stamp = expected_stamp(params["expected_stamp"])
        self._on_route = route_of(params["path"]) is not None
        self._attempts = Attempts(params["max_consecutive_failures"])
        self._warnings: list[str] = []
        self._front: str | None = None
        self._in_flight: dict[str, Process] = {}
        self._failed_again: list[str] = []
        self.resolution: str = params["resolution"]
        self.probe: CheckedProbe | None = None
        self.receiver: Receiver | None = None
        if self._on_route and self.resolution == "redeliver":
            self.resolution = "requeue"  # Only hookd sends a route's requests.

    def dry_run(self, ledger: Ledger) -> dict[str, Any]:
        """Asks and sends nothing, and assumes that each id would be settled."""
        ids = self._select(ledger)
        allowed = self._budget.allowed(len(ids))
        for record_id in ids[:allowed]:
            ledger.put(record_id, self._decided(ledger.records[record_id]))
        return self._result(ledger, ids, "limit" if allowed < len(ids) else None)

    def perform(self, file: LedgerFile, ledger: Ledger) -> dict[str, Any]:
        ids = self._select(ledger)
        if self.resolution in SENDS_AGAIN or (self.probe and self._expected_stamp):
            wait_for_a_new_stamp(ledger.records[record_id] for record_id in ids)
        who = self._params["operator"] or default_operator()
        audit = Audit(file, who=who, why=self._params["reason"], resolution=self.resolution)
        try:
            if self.receiver:
                with file.committing_one_by_one(ledger, ids):
                    stopped = self._redeliver(file, ledger, ids, audit, self.receiver)
            else:
                stopped = self._decide(file, ledger, ids, audit)
        except (RecoveryError, OSError) as error:
            raise RecoveryError(explain(error, file.directory.path), self._result(ledger, ids, None)) from error
        if self._attempts.fatal:
            raise RecoveryError(f"{file.path}: {self._attempts.fatal}", self._result(ledger, ids, "receiver"))
        return self._result(ledger, ids, stopped)

    def _select(self, ledger: Ledger) -> list[str]:
        """The ids to resolve. One that cannot be resolved is an error before any is touched."""
        if self._params["ids"] is None:
            ids = ledger.ids(UNCERTAIN)
        else:
            named = list(dict.fromkeys(self._params["ids"]))
            self._refuse_unknown(ledger, [record_id for record_id in named if record_id not in ledger.records])
            done = {DELIVERED, RESOLUTIONS[self.resolution]}
            ids = [name for name in named if name in ledger.records and ledger.records[name].state not in done]
        for record_id in ids:
            record = ledger.records[record_id]
            if record.state != UNCERTAIN:
                raise RecoveryError(
                    f"{ledger.path}: {some([record_id])} is {record.state}, and only an uncertain id can be resolved. "
                    "Nothing was changed. See ledger_info for the ids that block."
                )
            if self._expected_stamp:
                require_stamp(ledger, record_id, self._expected_stamp)
        if self.resolution in SENDS_AGAIN and not self._expected_stamp:
            self._failed_again = failed_again(ledger, ids)
            left = set(self._failed_again)
            ids = [record_id for record_id in ids if record_id not in left]
        self._front = ledger.front_of_queue() if self.resolution in ("requeue", "probe") else None
        self._in_flight = still_sending(ledger, ids)
        if self._in_flight and self.resolution in SENDS_AGAIN:
            raise RecoveryError(
                f"{ledger.path}: a command that was given {some(list(self._in_flight))} still runs, as "
                f"{min(self._in_flight.values())}, and may yet deliver. Nothing was changed. Once it has ended, find "
                "out what it did, and decide again."
            )
        return ids

    def _refuse_unknown(self, ledger: Ledger, missing: list[str]) -> None:
        if missing and self._on_route:
            # hookd prunes a record once it is settled, and a retried pipeline must still pass.
            resolved = {line.id for line in read_resolutions(ledger.path)}
            missing = [record_id for record_id in missing if record_id not in resolved]
        if missing:
            raise RecoveryError(
                f"{ledger.path} has no record {some(missing)} under the prefix {ledger.prefix!r}. Nothing was changed. "
                "If an id looks like a number or a time, quote it: YAML reads 0123 as 83 and 12:30 as 750."
            )

    def _decided(self, record: Record) -> Record:
        if self.resolution == "requeue":
            return self._requeued(record)
        if self.resolution == "dismiss":
            return Record.new(CC)
        return Record.new(DELIVERED, rc=0, redelivered=1) if self.resolution == "redeliver" else record.delivered()

    def _decide(self, file: LedgerFile, ledger: Ledger, ids: list[str], audit: Audit) -> str | None:
        """A person's decisions are one save, however many. Probes take time, so theirs are saved as they come."""
        decided: dict[str, Record] = {}
        saved_at = time.monotonic()
        stopped = None

        def save() -> None:
            audit.write((record_id, ledger.records[record_id], after) for record_id, after in decided.items())
            file.commit(ledger, decided)
            decided.clear()

        for done, record_id in enumerate(ids):
            stopped = self._wait_for_next_id(done, len(ids))
            if stopped:
                break
            record = ledger.records[record_id]
            after = self._ask(self.probe, ledger, record_id) if self.probe else self._decided(record)
            if after:
                decided[record_id] = after
            else:
                self._budget.spent -= 1  # Else `limit` would stop every run at the same ids.
            if self.probe and decided and time.monotonic() > saved_at + _PROBES_SAVED_EVERY:
                save()
                saved_at = time.monotonic()
        save()
        return stopped

    def _ask(self, probe: CheckedProbe, ledger: Ledger, record_id: str) -> Record | None:
        record = ledger.records[record_id]
        arrived, answer = probe.ask(ledger, record_id)
        if arrived is False and record_id in self._in_flight:
            arrived, answer = None, f"not yet, but its command still runs as {self._in_flight[record_id]}"
        if arrived is None:
            if len(self._warnings) < 5:
                self._warnings.append(f"The probe said neither yes nor no about {some([record_id])}: {answer}.")
            return None
        return record.delivered() if arrived else self._requeued(record)

    def _requeued(self, record: Record) -> Record:
        """It was sent because it was next, so its turn is before the ids that still wait."""
        return record.moved_to(QUEUED)._replace(stamp=min(record.stamp, self._front or record.stamp))

    def _redeliver(
        self, file: LedgerFile, ledger: Ledger, ids: list[str], audit: Audit, receiver: Receiver
    ) -> str | None:
        for done, record_id in enumerate(ids):
            stopped = "receiver" if self._attempts.fatal else self._wait_for_next_id(done, len(ids))
            if stopped:
                return stopped
            before = ledger.records[record_id]
            in_flight = Record.new(DISPATCHING, attempt=before.next_attempt)
            audit.write([(record_id, before, in_flight)])
            attempt = send(file, ledger, [record_id], receiver, outgoing_ids(ledger, [record_id]), self._budget)
            self._attempts.add(attempt)
            audit.write([(record_id, before, ledger.records[record_id])], outcome=attempt.outcome.value)
            if attempt.outcome is Outcome.NOT_TAKEN:
                self._budget.postpone(attempt.retry_after)
        return None

    def _wait_for_next_id(self, done: int, total: int) -> str | None:
        self._budget.report(done, total - done)
        stopped = self._budget.wait_until_allowed()
        if not stopped:
            self._budget.spend()
        return stopped

    def _result(self, ledger: Ledger, ids: list[str], stopped: str | None) -> dict[str, Any]:
        left = [FailedAgain(id=printable(name), stamp=ledger.records[name].stamp) for name in self._failed_again]
        unresolved = [name for name in (*ids, *self._failed_again) if ledger.records[name].state in _IN_DOUBT]
        return {
            # Even a redelivery that was not taken is in the audit file.
            **({"changed": True} if self._attempts.total else {}),
            "resolved": [printable(name) for name in ids if ledger.records[name].state not in _IN_DOUBT],
            "unresolved": [printable(name) for name in unresolved],
            "excluded": {"failed_again": len(left)},
            "failed_again": left[:_MOST_LISTED],
            "causes": self._attempts.causes(),
            "stopped": stopped,
            "warnings": [*_about_failed_again(ledger.path, left), *self._warnings, *self._attempts.warnings()],
        }


def _about_failed_again(path: str, left: list[FailedAgain]) -> list[str]:
    if not left:
        return []
    first = left[0]
    return [
        f"{path}: {some([record['id'] for record in left])} failed again after an earlier decision to send again, and "
        f"will stay uncertain. Find out what became of the send of {some([first['id']])} at {first['stamp']}. If that "
        f'did not arrive either, give `expected_stamp: "{first["stamp"]}"`.'
    ]
