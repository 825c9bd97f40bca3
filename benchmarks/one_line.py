"""A survey as a new user types it, and a play of one `ping`, which stands for Ansible's start."""

from __future__ import annotations

import json
from pathlib import Path

from benchmarks.harness import installed_collection
from tests.support.ansible import run_playbook

_PING = {
    "hosts": "all",
    "gather_facts": False,
    "connection": "local",
    "vars": {"ansible_python_interpreter": "{{ ansible_playbook_python }}"},
    "tasks": [{"ping": None}],
}


class OneLine:
    def __init__(self, home: Path, backlog: int, **variables: str) -> None:
        self._home, self._backlog, self._variables = home, backlog, variables
        self._environment = installed_collection(home)
        (home / "ping.yml").write_text(json.dumps([_PING]), encoding="utf-8")

    def survey(self) -> None:
        self._run(f", {self._backlog} in the backlog", "outage.recovery.survey", "-e", json.dumps(self._variables))

    def ping(self) -> None:
        self._run("ok=1", "ping.yml")

    def _run(self, expected: str, *arguments: str) -> None:
        done = run_playbook(*arguments, "-i", "localhost,", cwd=self._home, env=self._environment)
        if done.returncode or expected not in done.stdout:
            raise SystemExit(done.stdout)
