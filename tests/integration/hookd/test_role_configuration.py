"""The file that the role writes, and what it may purge. Molecule tests the rest, on one version of Ansible only."""

import json
import runpy

import yaml
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.support.ansible import ROOT, run_playbook
from tests.support.waiting import wait_for

ROLE = ROOT / "roles/hook_daemon"


def test_unset_options_are_left_out_and_routes_are_written_as_given(tmp_path):
    palace = {"type": "palace", "url": "http://127.0.0.1:8085"}
    routes = {
        "mine": {"receiver": palace},
        "worded": {"receiver": palace, "reply": {"body": "{{ kept }}"}},
        "other": {"receiver": {"type": "command", "argv": ["true"]}},
        "senseless": "hookd names this one",
    }
    (tmp_path / "password").write_text("password")
    vaulted = VaultLib().encrypt("from-the-vault", VaultSecret(b"password")).decode()
    typed = json.dumps(routes).replace('"{{', '!unsafe "{{')
    (tmp_path / "vars.yml").write_text(
        f"hook_daemon_routes: {typed}\nhook_daemon_token: !vault {json.dumps(vaulted)}\nhook_daemon_metrics_token: m\n"
    )
    task = {"ansible.builtin.template": {"src": f"{ROLE}/templates/hookd.yml.j2", "dest": f"{tmp_path}/hookd.yml"}}
    files = [f"{ROLE}/defaults/main.yml", f"{ROLE}/vars/main.yml", "vars.yml"]
    play = {"hosts": "localhost", "gather_facts": False, "vars_files": files, "tasks": [task]}
    (tmp_path / "play.yml").write_text(json.dumps([play]))
    done = run_playbook(tmp_path / "play.yml", f"--vault-password-file={tmp_path}/password")
    assert done.returncode == 0, done.stdout

    assert yaml.safe_load((tmp_path / "hookd.yml").read_text()) == {
        "listen": "127.0.0.1:8086",
        "state_dir": "/var/lib/hookd",
        "token": "from-the-vault",
        "metrics_token": "m",
        "routes": routes,
    }


def test_a_purge_is_refused_while_hooks_wait_or_are_in_a_quarantine(start, receiver):
    def problems(**variables):
        question = {"state": "absent", "purge": True, "purge_undelivered": False, "state_dir": str(hookd.state)}
        return " ".join(runpy.run_path(ROLE / "files/inspect_host.py")["purge_problems"]({**question, **variables}))

    receiver.reply = lambda request: (request.body["status"], {})
    hookd = start()
    hookd.post("/once", {"status": 200})
    wait_for(lambda: hookd.gauge("backlog_bytes", "once") == 0)
    assert problems() == ""
    hookd.post("/again", {"status": 422})
    hookd.post("/once", {"status": 503})
    wait_for(lambda: hookd.gauge("quarantined_entries", "again") and not hookd.gauge("backlog_bytes", "again"))
    hookd.stop()
    assert f"undelivered hooks in {hookd.state}/again, {hookd.state}/once. " in problems()
    assert problems(purge_undelivered=True) == problems(purge=False) == ""
