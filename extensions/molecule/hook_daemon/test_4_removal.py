"""Removing hookd."""

from tests.support.waiting import wait_for

INSTALLED = "/opt/hookd /etc/hookd /etc/systemd/system/hookd.* /etc/systemd/system/*.wants/hookd.*"


def test_undelivered_hooks_outlast_a_move_and_a_removal(hookd, receiver):
    receiver.stop()
    assert hookd.post("/events", {"n": "kept"}) == 202

    run = hookd.attempt("--extra-vars", "recovery_hookd=/var/lib/elsewhere")
    assert (run.ok, run.changed) == (False, 0)
    assert "moving to /var/lib/elsewhere would strand them" in run.output

    run = hookd.attempt(state="absent", purge=True)
    assert (run.ok, run.changed) == (False, 0)
    assert "The purge would delete undelivered hooks in /var/lib/hookd/events" in run.output

    run = hookd.apply(state="absent")
    assert "/var/lib/hookd/events holds undelivered hooks" in run.output
    assert hookd.host.run(f"ls -d {INSTALLED}", check=False) == ""
    assert hookd.show("LoadState") == "not-found"
    assert hookd.host.run("pgrep --uid hookd", check=False) == ""

    receiver.start()
    hookd.apply(state="present")
    wait_for(lambda: receiver.requests)
    assert receiver.bodies == [{"n": "kept"}]


def test_a_purge_takes_the_data_and_the_account_and_nothing_else(hookd, receiver):
    receiver.stop()
    assert hookd.post("/events", {"n": "not needed"}) == 202
    hookd.apply(state="absent", purge=True, purge_undelivered=True)
    assert hookd.host.run(f"ls -d {INSTALLED} /var/lib/hookd", check=False) == ""
    assert hookd.host.run("getent passwd hookd || getent group hookd", check=False) == ""
    assert hookd.host.run("ls -d /home/deploy/pending") == "/home/deploy/pending\n"

    assert hookd.apply(user="deploy", purge_undelivered=False).changed == 0
    assert hookd.host.run("id --user --name deploy") == "deploy\n"


def test_a_purge_refuses_a_directory_that_is_not_hookds(hookd):
    run = hookd.attempt(state_dir="/home/deploy")
    assert (run.ok, run.changed) == (False, 0)
    assert "/home/deploy holds files that are not hookd's" in run.output
