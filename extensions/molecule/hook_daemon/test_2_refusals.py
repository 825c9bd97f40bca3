"""Bad input changes nothing, and the daemon goes on as it was."""

import pytest


@pytest.fixture(autouse=True)
def undisturbed(hookd):
    def state():
        return hookd.invocation, hookd.host.run("cat /etc/hookd/* /etc/systemd/system/hookd.service")

    before = state()
    assert before[0]
    yield
    assert state() == before


@pytest.mark.parametrize("options", [["--diff"], ["--diff", "--check"]], ids=["real", "check"])
def test_a_bad_configuration_is_refused_by_its_key(hookd, events, options):
    run = hookd.attempt(*options, routes={"events": {**events, "rate": "fast"}}, token="refused-token-55d0")
    assert not run.ok
    assert "routes.events.rate" in run.output
    assert "refused-token" not in run.output


def test_every_unusable_path_is_named(hookd, events):
    routes = {"events": {**events, "journal": "/home/deploy"}}
    run = hookd.attempt(routes=routes, state_dir="/var/lib", writable_paths=["/srv/missing"])
    assert (run.ok, run.changed) == (False, 0)
    assert "/var/lib holds files that are not hookd's" in run.output
    assert "hookd may not write to /home/deploy" in run.output
    assert "/srv/missing does not exist" in run.output


def test_a_path_cannot_add_a_line_to_the_unit(hookd):
    run = hookd.attempt(writable_paths=["/srv\nUser=root"])
    assert (run.ok, run.changed) == (False, 0)
    assert "control characters" in run.output


def test_a_directory_without_wheels_is_refused(hookd, tmp_path):
    run = hookd.attempt(wheels=str(tmp_path))
    assert (run.ok, run.changed) == (False, 0)
    assert "pip download" in run.output
