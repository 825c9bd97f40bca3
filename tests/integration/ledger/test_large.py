"""A ledger that is too large to write whole for every send."""

import os
import re
from collections import Counter
from itertools import count

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._ledger import parsing, store
from tests.support.crash import run_forked
from tests.support.stores import doubtful, http, queued, read_ledger, shell, write_ledger

SETTLED = dict.fromkeys(map(str, range(600)), "delivered|2026-12-24T01:00:00Z|rc=0|redelivered=0")
OWNERS_ROW = re.compile(
    r"serve:[^|]+\|(queued%7C@|dispatching%7C@%7Cattempt=\d|uncertain%7C@%7Cattempt=\d(%7Crc=\d+)?|"
    r"delivered%7C@%7Crc=0%7Credelivered=[01])".replace("@", r"[-\d]{10}T[:\d]{8}Z")
)


def as_the_owner_reads_it(ledger):
    """It skips only lines that are wholly empty."""
    rows = [row for row in ledger.read_text().split("\n") if row]
    assert all(map(OWNERS_ROW.fullmatch, rows))
    records = read_ledger(ledger)
    assert list(records) == sorted(records) and len(records) == len(rows) and set(SETTLED) < set(records)
    return {name: value.split()[0] for name, value in records.items() if name not in SETTLED}


def test_any_kill_leaves_the_owner_a_file_with_only_the_send_in_doubt(tmp_path, receiver):
    endings = set()
    for step in count(1):
        receiver.requests.clear()
        ledger = write_ledger(tmp_path / "state", {**SETTLED, **queued("a", "b", "c")})
        if run_forked("ledger_dispatch", kill_at=step, path=ledger, receiver=http(receiver)):
            break
        states, sent = as_the_owner_reads_it(ledger), Counter(body["id"] for body in receiver.bodies)
        assert Counter(states.values())["dispatching"] <= 1
        endings |= {(state, sent[name]) for name, state in states.items()}
        run_forked("ledger_dispatch", path=ledger, receiver=http(receiver))
        assert max(Counter(body["id"] for body in receiver.bodies).values(), default=1) == 1
    assert endings == {("queued", 0), ("dispatching", 0), ("dispatching", 1), ("delivered", 1)}
    assert b"\n\n" not in ledger.read_bytes()


@pytest.mark.parametrize(("slots", "saves"), [(50_000, 2), (25, 4)])
@pytest.mark.parametrize("module", ["ledger_dispatch", "ledger_resolve"])
def test_records_change_in_place_and_never_across_a_sector(tmp_path, receiver, monkeypatch, module, slots, saves):
    ids = [f"n{number:02}" + "é" * number * 5 for number in range(60)]
    redeliver = {"all_uncertain": True, "resolution": "redeliver", "reason": "x"}
    records, options = (queued(*ids), {}) if module == "ledger_dispatch" else (doubtful(*ids), redeliver)
    ledger, log = write_ledger(tmp_path / "state", {**SETTLED, **records}), tmp_path / "log"
    rename, pwrite = os.rename, os.pwrite

    def noted_rename(*names, **directories):
        with log.open("a") as stream:
            print("save", file=stream)
        rename(*names, **directories)

    def checked_pwrite(fd, data, offset):
        assert offset // 512 == (offset + len(data) - 1) // 512
        return pwrite(fd, data, offset)

    monkeypatch.setattr(store, "_MOST_SLOTS", slots)
    monkeypatch.setattr(os, "rename", noted_rename)
    monkeypatch.setattr(os, "pwrite", checked_pwrite)
    in_flight = []

    def reply(request):
        in_flight.extend(name for name, state in as_the_owner_reads_it(ledger).items() if state == "dispatching")
        return 200, {}

    receiver.reply = reply
    run_forked(module, path=ledger, receiver=http(receiver), **options)
    assert (in_flight, as_the_owner_reads_it(ledger)) == (ids, dict.fromkeys(ids, "delivered"))
    assert len(log.read_text().split()) == saves


def test_every_outcome_fits_and_other_rows_keep_their_bytes(tmp_path, receiver):
    wordy = {"b": "queued|2026-12-24T03:00:00Z|" + "x" * 600}
    ledger = write_ledger(tmp_path / "state", {**SETTLED, **queued("a", "c", "d"), **wordy})
    others = b"bus:50%|\xff|%41|\r\n"
    ledger.write_bytes(others + ledger.read_bytes().replace(b"\n", b"\r\n"))
    statuses = iter([503, 200, 503, 200, 500])
    receiver.reply = lambda request: (next(statuses), {})
    assert run_forked("ledger_dispatch", path=ledger, receiver=http(receiver))["blocked_by"] == ["c"]
    assert ledger.read_bytes().startswith(others) and ledger.read_bytes().count(b"\r\n") == 602
    counts = run_forked("ledger_info", path=ledger)["counts"]
    assert counts == {"queued": 1, "cc": 0, "dispatching": 0, "delivered": 602, "uncertain": 1}


@pytest.mark.parametrize("edit", ["sed -i /^$/d state", "sed /^$/d state > copy; cat copy > state"])
def test_a_file_that_an_editor_saves_meanwhile_is_not_written_at_the_old_places(tmp_path, edit):
    ledger = write_ledger(tmp_path / "state", {**SETTLED, **queued("a", "b", "c")})
    script = f'cd {tmp_path} && grep -q "^serve:$1|dispatching" state && {edit}'
    assert run_forked("ledger_dispatch", path=ledger, receiver=shell(script), batch_size=1)["delivered"] == 3
    assert as_the_owner_reads_it(ledger) == dict.fromkeys("abc", "delivered")


@pytest.mark.parametrize(
    ("module", "limit", "problem"),
    [(store, "MOST_BYTES", "MiB. Is it"), (parsing, "MOST_ROWS", "50 rows"), (parsing, "MOST_ROW_BYTES", "line 1: ")],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, problem):
    monkeypatch.setattr(module, limit, 50)
    message = run_forked("ledger_info", path=write_ledger(tmp_path / "state", SETTLED))["msg"]
    assert "over the limit" in message and problem in message
