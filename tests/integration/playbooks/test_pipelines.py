"""The commands of docs/examples, run as their pipelines would run them."""

import json
import re
import subprocess

import pytest
import yaml

from tests.support.ansible import ROOT
from tests.support.stores import Recorder

REASON = "it's in the log: {{ 6 * 7 }} $(false)"


def github():
    workflow = yaml.safe_load((ROOT / "docs/examples/github-actions.yml").read_text(encoding="utf-8"))
    assert workflow["concurrency"] == {"group": "production", "cancel-in-progress": False, "queue": "max"}
    steps = {step.get("name"): step for step in workflow["jobs"]["deploy"]["steps"]}
    assert list(steps)[2:5] == ["Recover", "Gate", "Deploy"]
    assert set(steps["Recover"]["env"]) == {"REASON", "RESOLVE"}
    assert steps["Keep the reports"]["with"]["path"] == "recovery-reports/"
    return steps["Recover"]["run"], steps["Gate"]["run"], {"GITHUB_RUN_ID": "7", "GITHUB_TRIGGERING_ACTOR": "oncall"}


def gitlab():
    pipeline = yaml.safe_load((ROOT / "docs/examples/gitlab-ci.yml").read_text(encoding="utf-8"))
    assert pipeline[".reports"]["artifacts"]["reports"]["junit"] == "recovery-reports/$CI_JOB_NAME.xml"
    scripts = ("\n".join(pipeline[job]["script"]) for job in ("recover", "gate"))
    return *scripts, {"CI_PIPELINE_ID": "7", "GITLAB_USER_LOGIN": "oncall"}


@pytest.mark.parametrize("example", [github, gitlab])
def test_recover_opens_the_gate(example, fleet, ledger):
    recover, gate, env = example()
    notes = Recorder(fleet.home)
    fleet.add("web1", ledgers=[{"path": str(ledger), "receiver": notes.receiver}])
    fleet.command("gate")
    (fleet.home / "inventory.json").rename(fleet.home / "inventory.yml")
    resolve = [{"host": "web1", "path": str(ledger), "ids": ["b2", "c3"], "resolution": "delivered"}]
    fleet.env.update(env, REASON=REASON, RESOLVE=json.dumps(resolve))

    run = fleet.paste(recover)

    assert notes.calls == [["e5|50%", "d4"]]
    assert [(one["who"], one["why"]) for one in run.report["decisions"]] == [("oncall", REASON)]
    assert run.report["run_id"] == f"{example.__name__}-7"
    assert 'failures="0"' in fleet.paste(gate, "gate").xml


def test_gitlab_deploys_only_the_newest_commit(tmp_path):
    def shell(script):
        return subprocess.run(["/bin/sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True, check=False)

    commit = "git -c user.name=test -c user.email=test@example.invalid commit -q --allow-empty -m change"
    assert shell(f"git init -q -b main; git remote add origin .; {commit}; {commit}").returncode == 0
    pipeline = yaml.safe_load((ROOT / "docs/examples/gitlab-ci.yml").read_text(encoding="utf-8"))
    script = "\n".join(pipeline["deploy"]["script"]).replace("ansible-playbook", "echo")
    for built, deploys in (("HEAD", True), ("HEAD^", False)):
        done = shell(f"CI_DEFAULT_BRANCH=main; CI_COMMIT_SHA=$(git rev-parse {built})\n{script}")
        assert ("deploy.yml" in done.stdout, done.returncode == 0) == (deploys, deploys), done.stderr


def test_the_play_in_the_manual_deploys_only_through_an_open_gate(fleet):
    (play,) = re.findall(r"```yaml\n(- name: .*?)```", (ROOT / "docs/pipelines.md").read_text(encoding="utf-8"), re.S)
    (fleet.home / "play.yml").write_text(play, encoding="utf-8")
    fleet.add_journal("web1", {"type": "command", "argv": ["true"]}, entries=0)
    assert "deploying web1" in fleet.run(fleet.home / "play.yml", report="gate").output
