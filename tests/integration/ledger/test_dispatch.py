import pytest

from tests.support.ansible import run_module, run_tasks
from tests.support.crash import run_forked
from tests.support.stores import (
    Recorder,
    copy_sample,
    doubtful,
    http,
    queued,
    read_ledger,
    shell,
    snapshot,
    write_ledger,
)

INTERRUPTED = "dispatching|2026-12-24T02:00:00Z|attempt=%d"


def test_the_sample_through_ansible(tmp_path):
    ledger, recorder = copy_sample("ledger", tmp_path) / "state", Recorder(tmp_path)
    others = ledger.read_bytes().splitlines()[:3]
    info = {"outage.recovery.ledger_info": {"path": str(ledger)}}
    dispatch = {"outage.recovery.ledger_dispatch": {"path": str(ledger), "receiver": recorder.receiver}}
    options = {"path": str(ledger), "ids": ["b2", "c3"], "resolution": "delivered", "reason": "in the log"}
    resolve = {"outage.recovery.ledger_resolve": options}
    old = {"path": str(ledger), "ids": ["a1", "f6"], "state": "absent", "allow_resend": True}
    item = {"outage.recovery.ledger_item": old}
    before, blocked, resolved, again, check, real, repeat, removed = run_tasks(
        info, dispatch, resolve, resolve, {**dispatch, "check_mode": True}, {**dispatch, "diff": True}, dispatch, item
    )
    assert before["counts"] == {"queued": 2, "cc": 1, "dispatching": 1, "delivered": 1, "uncertain": 1}
    assert (before["blocked"], before["blocked_by"], before["locked_by"]) == (True, ["b2", "c3"], None)
    assert [blocked[key] for key in ("stopped", "recovered", "delivered", "uncertain")] == ["blocked", 1, 0, 2]
    assert (resolved["resolved"], resolved["blocked"], again["changed"]) == (["b2", "c3"], False, False)
    assert [(r["changed"], r["delivered"], r["remaining"]) for r in (check, real)] == [(True, 2, 0)] * 2
    assert "d4: queued" in real["diff"]["before"] and "d4: delivered" in real["diff"]["after"]
    assert (repeat["changed"], removed["updated"], recorder.calls) == (False, 2, [["e5|50%", "d4"]])
    assert ledger.read_bytes().splitlines()[:3] == others


def test_check_mode_and_info_touch_nothing(tmp_path, receiver):
    ledger = copy_sample("ledger", tmp_path) / "state"
    before = snapshot(tmp_path)
    assert run_module("ledger_info", path=ledger)["exists"]
    resolve = {"all_uncertain": True, "reason": "x"}
    for module, options in [
        ("ledger_item", {"ids": ["new"]}),
        ("ledger_dispatch", {"receiver": http(receiver)}),
        ("ledger_resolve", {**resolve, "resolution": "redeliver", "receiver": http(receiver)}),
        ("ledger_resolve", {**resolve, "resolution": "probe", "probe": receiver.url}),
    ]:
        assert run_module(module, check=True, path=ledger, **options)["changed"]
    assert (snapshot(tmp_path), receiver.requests) == (before, [])


def test_batches_and_limit(tmp_path):
    ids = [f"n{number:02}" for number in range(50)]
    ledger, recorder = write_ledger(tmp_path / "state", queued(*ids)), Recorder(tmp_path)
    result = run_forked("ledger_dispatch", path=ledger, receiver=recorder.receiver, limit=45)
    assert (result["stopped"], result["delivered"], result["remaining"]) == ("limit", 45, 5)
    run_forked("ledger_dispatch", path=ledger, receiver=recorder.receiver, batch_size=3)
    assert recorder.calls == [ids[:20], ids[20:40], ids[40:45], ids[45:48], ids[48:]]
    assert set(read_ledger(ledger).values()) == {"delivered rc=0 redelivered=0"}


def test_the_rate_bounds_a_batch(tmp_path):
    ledger, recorder = write_ledger(tmp_path / "state", queued("a", "b")), Recorder(tmp_path)
    result = run_forked("ledger_dispatch", path=ledger, receiver=recorder.receiver, rate=0.01, deadline=60)
    assert (result["stopped"], recorder.calls) == ("deadline", [["a"]])


def test_any_id_is_one_argument(tmp_path):
    ids = sorted(["--force", "-n", "two words", "$(id) 'x'", "line\nbreak", "50%|é", "*"])
    recorder = Recorder(tmp_path)
    run_forked("ledger_item", path=tmp_path / "state", ids=ids)
    run_forked("ledger_dispatch", path=tmp_path / "state", receiver=recorder.receiver)
    assert recorder.calls == [ids]


def test_an_id_that_could_pass_for_an_option_is_not_taken_for_delivered(tmp_path):
    ledger = write_ledger(tmp_path / "state", queued("--help"))
    result = run_forked("ledger_dispatch", path=ledger, receiver={"type": "command", "argv": ["cat"]})
    assert "Add `--`" in result["msg"] and read_ledger(ledger) == {"--help": "queued"}


def test_dispatching_is_on_disk_before_the_call_and_a_failure_blocks_the_rest(tmp_path):
    ledger = write_ledger(tmp_path / "state", queued("a", "b"))
    result = run_forked(
        "ledger_dispatch", path=ledger, receiver=shell(f"cp {ledger} {ledger}.seen; exit 7"), batch_size=1
    )
    assert read_ledger(f"{ledger}.seen") == {"a": "dispatching attempt=1", "b": "queued"}
    assert read_ledger(ledger) == {"a": "uncertain attempt=1 rc=7", "b": "queued"}
    assert (result["stopped"], result["blocked_by"]) == ("blocked", ["a"])


def test_an_id_that_is_not_taken_keeps_its_turn(tmp_path, receiver):
    statuses = iter([503, 429, 200, 200])
    receiver.reply = lambda request: (next(statuses), {})
    ledger = write_ledger(tmp_path / "state", queued("a", "b"))
    assert run_forked("ledger_dispatch", path=ledger, receiver=http(receiver))["delivered"] == 2
    assert [body["id"] for body in receiver.bodies] == ["a", "a", "a", "b"]
    assert read_ledger(ledger)["a"] == "delivered rc=0 redelivered=0"


@pytest.mark.parametrize(
    ("records", "idempotent", "calls"),
    [
        ({"a": INTERRUPTED % 1}, True, [["a"], ["z"]]),
        ({"a": INTERRUPTED % 1}, False, []),
        ({"a": INTERRUPTED % 2}, True, []),
        (doubtful("a"), True, []),
        ({"a": INTERRUPTED % 1, **doubtful("b")}, True, []),
    ],
)
def test_only_an_interrupted_first_attempt_is_retried_unasked(tmp_path, records, idempotent, calls):
    ledger, recorder = write_ledger(tmp_path / "state", {**records, **queued("z")}), Recorder(tmp_path)
    run_forked("ledger_dispatch", path=ledger, receiver=recorder.receiver, idempotent=idempotent)
    assert recorder.calls == calls
    assert read_ledger(ledger)["a"].endswith("redelivered=1") == bool(calls)


def test_items(tmp_path):
    ledger = copy_sample("ledger", tmp_path) / "state"

    def item(state, *ids):
        return run_forked("ledger_item", path=ledger, ids=ids, state=state)

    assert [item("queued", "a1", "b2", "f6", "new")["updated"] for dummy in range(2)] == [1, 0]
    assert item("cc", "a1", "d4", "other")["updated"] == 2
    before = ledger.read_bytes()
    assert "is queued" in item("absent", "a1", "new")["msg"]
    assert "ledger_resolve" in item("absent", "b2")["msg"] and "ledger_resolve" in item("cc", "b2")["msg"]
    kept = item("absent", "a1", "f6")
    assert (kept["changed"], kept["updated"], kept["excluded"]) == (False, 0, {"could_be_resent": 2})
    assert not item("absent", "never")["changed"] and not item("queued")["changed"] and item("queued", "")["failed"]
    assert ledger.read_bytes() == before


def test_info_filters_and_bounds_its_records(tmp_path):
    ledger = write_ledger(tmp_path / "state", {**queued(*map(str, range(500))), **doubtful("z")})

    def listed(**options):
        return [record["id"] for record in run_forked("ledger_info", path=ledger, **options)["records"]]

    assert (len(listed()), listed()[0]) == (100, "z")
    assert (listed(states=["uncertain"]), listed(ids=["7", "z"], states=["queued"])) == (["z"], ["7"])
    assert listed(ids=[]) == listed(states=[]) == listed(prefix="other:") == []
    assert run_forked("ledger_info", path=ledger, ids=None)["failed"]


def test_a_ledger_that_cannot_be_parsed_is_left_alone(tmp_path, receiver):
    ledger = tmp_path / "state"
    ledger.write_bytes(b"serve:a|queued%7C2026-12-24T03:00:00Z\ntorn\n")
    before = snapshot(tmp_path)
    for module, options in [("info", {}), ("item", {"ids": ["b"]}), ("dispatch", {"receiver": http(receiver)})]:
        assert f"{ledger}, line 2" in run_forked(f"ledger_{module}", path=ledger, **options)["msg"]
    assert (snapshot(tmp_path), receiver.requests) == (before, [])


def test_a_missing_file_is_empty_and_a_missing_directory_is_not(tmp_path):
    assert not run_forked("ledger_dispatch", path=tmp_path / "state", receiver=shell("true"))["changed"]
    assert not list(tmp_path.iterdir())
    assert not run_forked("ledger_info", path=tmp_path / "typo/state")["parent_exists"]
    assert (
        "does not exist" in run_forked("ledger_dispatch", path=tmp_path / "typo/state", receiver=shell("true"))["msg"]
    )
