"""The role `watch`. It needs no hookd, and shares this scenario's host only to save booting another."""

import importlib.metadata
import json
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.hosts.host import Host
from tests.support.ansible import BIN, OLDEST_BIN, ROOT, run_playbook
from tests.support.stores import line, mine
from tests.support.waiting import wait_for

UNIT = "outage-recovery-watch-prod"
HOME = "/home/deploy/ops 100%h \"é\" 'x'"  # All that a unit file or a shell would like to read.
HISTORY = "/var/lib/outage-recovery/prod/history"
METRICS = "/var/lib/collector/prod.survey.prom"
VARIABLES = {
    "watch_fleet": "prod",
    "watch_inventory": f"{HOME}/inventory.json",
    "watch_user": "deploy",
    "watch_interval": "2s",
    "watch_metrics_dir": "/var/lib/collector",
    "watch_environment": {"PYTHONPATH": "/opt/ansible", "ANSIBLE_COLLECTIONS_PATH": "/opt/collections"},
    "watch_arguments": ["-e", json.dumps({"recovery_reason": "50% of ${USER}; \\n"})],
}


def copy(source, names, target):
    tar = subprocess.run(["tar", "-c", "-C", source, *names], stdout=subprocess.PIPE, check=True)
    subprocess.run(["ssh", "web1", f"sudo mkdir -p {target} && sudo tar -x -C {target}"], input=tar.stdout, check=True)


@pytest.fixture(scope="module")
def host():
    """A controller. It has no package index, so it gets the tests' own Ansible."""
    web1 = Host("web1")
    packages = ("ansible-core", "jinja2", "markupsafe", "packaging", "pyyaml", "resolvelib")
    tops = {file.parts[0] for name in packages for file in importlib.metadata.files(name)} - {".."}
    copy(sysconfig.get_path("purelib"), tops, "/opt/ansible")
    copy(ROOT, ["meta", "playbooks", "plugins", "roles"], "/opt/collections/ansible_collections/outage/recovery")
    script = "#!/usr/bin/python3\nfrom ansible.cli.playbook import main\nmain()\n"
    web1.run("cd /usr/local/bin; cat > ansible-playbook; chmod 755 ansible-playbook", stdin=script)
    own = {
        "ansible_connection": "local",
        "ansible_python_interpreter": "/usr/bin/python3",
        "recovery_journals": [{"path": "/home/deploy/watched", "must_exist": True}],
        "recovery_notify": {"type": "http", "url": "http://controller:8085/chat"},
    }
    inventory = json.dumps({"all": {"hosts": {"app1": own}}})
    web1.run(f"mkdir {shlex.quote(HOME)} /var/lib/collector; cat > {shlex.quote(HOME)}/inventory.json", stdin=inventory)
    return web1


def install(status=0, ansible=BIN, **variables):
    inventory, extra = Path(__file__).with_name("inventory.yml"), json.dumps({**VARIABLES, **variables})
    done = run_playbook("outage.recovery.install_watch", "-i", inventory, "-e", extra, ansible=ansible)
    assert done.returncode == status, done.stdout
    return int(re.search(r" changed=(\d+) ", done.stdout)[1]), done.stdout


def test_a_timer_that_could_not_work_is_refused(host):
    changed, output = install(status=2)
    assert changed == 0
    assert "deploy cannot write into /var/lib/collector" in output


def test_the_timer_goes_on_after_a_failed_survey_and_prunes_its_history(host, receiver):
    def await_message(count):
        try:
            wait_for(lambda: len(receiver.requests) >= count, timeout=90)
        finally:
            print(host.run(f"journalctl --unit={UNIT}"))
        return receiver.bodies[count - 1]

    host.run("chown deploy /var/lib/collector")
    install()
    assert host.run(f"systemctl is-enabled {UNIT}.timer") == "enabled\n"
    first = await_message(1)
    assert first["verdict"] == "INCOMPLETE"
    assert ": 50% of ${USER}; \\n\n" in first["text"]
    assert re.search(r'^outage_recovery_unknown{fleet="prod",.*watched"} 1$', host.run(f"cat {METRICS}"), re.MULTILINE)

    old = {"20200101T000000Z-survey.json": 8, "20200102T000000Z-survey.json": 6, "20200101T000000Z-recover.json": 8}
    for name, days in old.items():
        host.run(f"touch --date='{days} days ago' {HISTORY}/{name}")
    script = "cd /home/deploy; mkdir new; cat > new/2026-12-24.jsonl; chown -R deploy: new; mv new watched"
    host.run(script, stdin=line(mine("a")).decode())
    assert install(ansible=OLDEST_BIN)[0] == 0
    second = await_message(2)
    assert (second["verdict"], second["totals"]["now"]["backlog"]) == ("complete", 1)
    assert re.search(r"^outage_recovery_backlog{.*} 1$", host.run(f"runuser -u nobody cat {METRICS}"), re.MULTILINE)
    wait_for(lambda: set(old) - set(host.run(f"ls {HISTORY}").split()) == {"20200101T000000Z-survey.json"})
    assert len(receiver.requests) == 2


def test_a_removal_leaves_the_reports_and_nothing_else(host):
    install(watch_state="absent")
    assert host.run(f"find /etc/systemd /var/lib/collector -name '{UNIT}*' -o -name '*.prom'") == ""
    assert host.run(f"systemctl list-units --all --no-legend '{UNIT}*'") == ""
    assert "-survey.html" in host.run(f"ls {HISTORY}")
