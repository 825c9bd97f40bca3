"""A fleet of hosts that are directories of this machine, and the playbooks run on it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.support.ansible import BIN, HOST_PYTHON, environment
from tests.support.stores import append, mine, snapshot
from tests.support.waiting import free_port


class Run:
    def __init__(self, done, reports, name):
        self.status = done.returncode
        self.output = done.stdout
        self._report = Path(reports, name)
        self._files = {suffix: self._read(suffix) for suffix in (".json", ".xml", ".html", ".prom")}
        self.report = json.loads(self._files[".json"] or "null")
        self.xml, self.html, self.metrics = (self._files[suffix] for suffix in (".xml", ".html", ".prom"))
        self.changed = sum(map(int, re.findall(r" changed=(\d+) ", self.output)))

    def _read(self, suffix):
        path = self._report.with_suffix(suffix)
        return path.read_text(encoding="utf-8") if path.exists() else None

    @property
    def unwrapped(self):
        """The output on one line, for sentences that Ansible breaks at the terminal's width."""
        return " ".join(self.output.split())

    @property
    def everything(self):
        return "".join([self.output, *filter(None, self._files.values())])

    @property
    def statuses(self):
        return {row["name"]: row["status"] for row in self.report["hosts"]}

    @property
    def account(self):
        """The fleet's outcomes that are not 0.

        Outcomes come from the modules that did the work. The surveys before and after counted the stores by
        themselves, so the two must agree: on what there was, and on what is left.
        """
        for store in self.stores if self.report["playbook"] == "recover" else ():
            account, before, after = store["account"], store["before"], store["after"]
            if account and not before["served"]:  # Under traffic, more can arrive in between.
                assert account["found"] == before["backlog"] + before["damaged"], store
            if account and after and not after["served"]:
                assert account["uncertain"] + account["remaining"] <= after["backlog"] + after["damaged"], store
                assert after["backlog"] <= account["uncertain"] + account["remaining"] + account["excluded"], store
        return {name: count for name, count in self.report["totals"]["account"].items() if count}

    @property
    def rows(self):
        sections = ["hosts", *filter(None, (kind["section"] for kind in self.report["kinds"]))]
        return [row for section in dict.fromkeys(sections) for row in self.report[section]]

    @property
    def stores(self):
        return [store for row in self.rows for store in row["stores"]]

    @property
    def problems(self):
        """Of each row that has any, as one text. A shared store goes by the first host that lists it."""
        found = {}
        for row in self.rows:
            for text in row["problems"] + [text for store in row["stores"] for text in store["problems"]]:
                found[row["hosts"][0]] = f"{found.get(row['hosts'][0], '')} {text}".strip()
        return found

    @property
    def printed(self):
        """Each command of the report, with the topic of its advice."""
        report, found = self.report or {}, {}
        for topic, key in (("replay_cause", "causes"), ("waiting", "waiting")):
            replays = (replay for cause in report.get(key, ()) for replay in cause["replays"])
            found.update({command: topic for replay in replays for command in replay["commands"]})
        return found | {command: one["topic"] for one in report.get("next", ()) for command in one["commands"]}

    def on(self, topic):
        return [command for one in self.report["next"] if one["topic"] == topic for command in one["commands"]]

    def cause(self, words):
        (cause,) = [cause for cause in self.report["causes"] if words in cause["cause"]]
        return cause

    def commands(self, about):
        """The commands of the one piece of advice that has these words."""
        (advice,) = [advice for advice in self.report["next"] if about in advice["why"]]
        return advice["commands"]


class Fleet:
    def __init__(self, home):
        self.home = Path(home)
        self.hosts = {}
        self.printed, self.pasted = {}, set()  # Commands with their topics, and the topics of those that were run.
        self.reports = self.home / "recovery-reports"
        self.variables = {"ansible_connection": "local", "ansible_python_interpreter": HOST_PYTHON}
        self.env = {"ANSIBLE_HOME": str(self.home / "ansible"), "PYTHONWARNINGS": "ignore"}

    def add(self, host, **variables):
        """Variables go without their prefix `recovery_`. Returns the host's directory."""
        self.hosts.setdefault(host, {}).update(_prefixed(variables))
        (self.home / "hosts" / host).mkdir(parents=True, exist_ok=True)
        return self.home / "hosts" / host

    def add_journal(self, host, receiver, entries=1, **options):
        journal = append(self.add(host) / "pending", *(mine(f"{host}-{n}", n) for n in range(entries)))
        self.add(host, journals=[{"path": str(journal), "receiver": receiver, **options}])
        return journal

    def add_unreachable(self, host, **variables):
        self.add(host, **variables)
        self.hosts[host].update(ansible_connection="ssh", ansible_host="127.0.0.1", ansible_port=free_port())

    def snapshot(self, hookd):
        """Of the hosts and of hookd's state, but for the lock file in which hookd itself notes its pid."""
        state = {path: facts for path, facts in snapshot(hookd.state).items() if path.name != "ledger.lock"}
        return snapshot(self.home / "hosts"), state

    def command(self, playbook, *options, **variables):
        inventory = {"all": {"hosts": self.hosts, "vars": self.variables}}
        (self.home / "inventory.json").write_text(json.dumps(inventory), encoding="utf-8")
        playbook = f"outage.recovery.{playbook}" if isinstance(playbook, str) else playbook
        extra = ["-e", json.dumps(_prefixed(variables))] if variables else []
        return [BIN / "ansible-playbook", "-i", "inventory.json", playbook, *options, *extra]

    def run(self, playbook, *options, status=0, report=None, **variables):
        name = report or playbook + ("-check" if "--check" in options else "")
        return self.execute(self.command(playbook, *options, **variables), name, status)

    def paste(self, line, report="recover", status=0):
        """Run a printed command as a person would."""
        self.pasted.add(self.printed.get(line))
        return self.execute(["/bin/sh", "-ec", line], report, status)

    def include(self, role, *options, status=0, after=(), **keywords):
        """Run the role from a play of the user's own, which has these keywords."""
        task = {"ansible.builtin.include_role": {"name": f"outage.recovery.{role}"}}
        play = {"hosts": "all", "gather_facts": False, "tasks": [task, *after], **keywords}
        (self.home / "play.yml").write_text(json.dumps([play]), encoding="utf-8")
        return self.run(self.home / "play.yml", *options, status=status, report=role)

    def start(self, command):
        return subprocess.Popen(
            ["env", "--default-signal=INT", *command],  # A suite started in the background inherits a deaf Ctrl-C.
            cwd=self.home,
            env=environment(**self.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def execute(self, command, report, status):
        for stale in self.reports.glob("*.*"):
            stale.unlink()
        with self.start(command) as process:
            output = process.communicate()[0]
        assert process.returncode == status, output
        run = Run(subprocess.CompletedProcess(command, status, output), self.reports, report)
        self.printed.update(run.printed)
        return run


class Service:
    """A process that holds a ledger's lock, behind a `systemctl` on the fleet's PATH that knows only it.

    The machine's own systemd is never touched. The Molecule scenario `incident` uses a real one.
    """

    def __init__(self, fleet, ledger):
        self._home = fleet.home / "systemd"
        self._home.mkdir()
        script = self._home / "systemctl"
        source = Path(__file__).with_name("systemctl.py").read_text(encoding="utf-8")
        script.write_text(f"#!{sys.executable} -S\n{source}", encoding="utf-8")
        script.chmod(0o755)
        (self._home / "lock").symlink_to(f"{ledger}.lock")
        (self._home / "log").touch()
        fleet.env["PATH"] = f"{self._home}{os.pathsep}{environment()['PATH']}"

    def do(self, verb):
        subprocess.run([self._home / "systemctl", verb, "wake"], check=True)
        self.take_log()

    @property
    def log(self):
        return (self._home / "log").read_text(encoding="utf-8").split()

    def take_log(self):
        verbs = self.log
        (self._home / "log").write_text("", encoding="utf-8")
        return verbs


def palace(receiver, **more):
    return {"type": "palace", "url": receiver.url, **more}


def _prefixed(variables):
    return {f"recovery_{name}": value for name, value in variables.items()}
