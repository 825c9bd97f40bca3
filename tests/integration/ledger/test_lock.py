import fcntl
import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.ansible import finish_module, run_module, start_module
from tests.support.crash import run_forked
from tests.support.stores import queued, read_ledger, shell, write_ledger
from tests.support.waiting import wait_for


@contextmanager
def held(ledger, script='exec flock "$0" sh -c "echo; cat"'):
    with subprocess.Popen(
        ["sh", "-c", script, f"{ledger}.lock"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        owner.stdout.readline()
        yield owner


@pytest.mark.parametrize(
    ("script", "name"),
    [('exec flock "$0" sh -c "echo; cat"', "flock"), ('exec 9>"$0"; flock 9; echo; read x', "sh")],
)
def test_a_refusal_names_the_holder_and_the_remedy(tmp_path, script, name):
    ledger = write_ledger(tmp_path / "state", queued("a"))
    with held(ledger, script) as owner:
        result = run_module("ledger_item", path=ledger, ids=["b"], lock_timeout=0.1)
        assert f"held by {name} (pid {owner.pid})" in result["msg"] and "stop that service" in result["msg"]
        assert run_module("ledger_info", path=ledger)["locked_by"] == {"pid": owner.pid, "name": name}
        assert "is held by" in run_module("ledger_item", check=True, path=ledger, ids=["b"])["warnings"][0]
        assert not run_module("ledger_item", path=ledger, ids=["a"], lock_timeout=0)["failed"]
        waiting = start_module("ledger_item", path=ledger, ids=["b"], lock_timeout=60)
    assert finish_module(waiting)["changed"]


def test_a_pid_in_the_lock_file_proves_nothing(tmp_path):
    ledger = write_ledger(tmp_path / "state", queued("a"))
    (tmp_path / "state.lock").write_text(f"{os.getpid()}\n")
    assert run_module("ledger_info", path=ledger)["locked_by"] is None
    assert run_module("ledger_item", path=ledger, ids=["b"], lock_timeout=0)["changed"]


def test_info_and_check_mode_never_touch_the_lock(tmp_path, monkeypatch):
    ledger = write_ledger(tmp_path / "state", queued("a"))
    (tmp_path / "state.lock").touch()
    monkeypatch.setattr(fcntl, "flock", lambda *arguments: os.kill(os.getpid(), 9))
    assert run_forked("ledger_info", path=ledger)["exists"]
    assert run_forked("ledger_dispatch", path=ledger, receiver=shell("true"), _ansible_check_mode=True)["changed"]
    assert run_forked("ledger_dispatch", path=ledger, receiver=shell("true")) is None


def test_a_dispatch_is_live_until_it_is_killed_and_its_command_holds_no_lock(tmp_path):
    ledger, pid = write_ledger(tmp_path / "state", queued("a")), tmp_path / "pid"
    owner_gets_lock = ["flock", "--nonblock", f"{ledger}.lock", "true"]

    def seen():
        info = run_module("ledger_info", path=ledger)
        check = run_module("ledger_dispatch", check=True, path=ledger, receiver=shell("true"))
        return info["records"][0]["interrupted"], info["blocked"], check["recovered"], subprocess.call(owner_gets_lock)

    with start_module("ledger_dispatch", path=ledger, receiver=shell(f"echo $$ > {pid}; exec sleep 600")) as dispatch:
        command = int(wait_for(lambda: pid.exists() and pid.read_text()))
        assert (tmp_path / "state.lock").read_text() == f"{dispatch.pid}\n"
        assert seen() == (False, False, 0, 1)
        assert (
            "count as being sent" in run_module("ledger_dispatch", path=ledger, receiver=shell("true"))["warnings"][0]
        )
        dispatch.kill()
    assert seen() == (True, True, 1, 0)
    assert run_module("ledger_dispatch", path=ledger, receiver=shell("true"), lock_timeout=0)["stopped"] == "blocked"
    assert read_ledger(ledger) == {"a": "uncertain attempt=1"}

    resolve = {"path": ledger, "ids": ["a"], "reason": "not in the log"}
    assert f"as pid {command}" in run_module("ledger_resolve", resolution="requeue", **resolve)["msg"]
    assert run_module("ledger_resolve", resolution="probe", probe=["false"], **resolve)["unresolved"] == ["a"]
    os.kill(command, 9)
    wait_for(lambda: run_module("ledger_resolve", resolution="probe", probe=["false"], **resolve)["resolved"])
