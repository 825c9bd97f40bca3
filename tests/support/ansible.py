"""Run the collection's modules and playbooks as users do."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.module_forks import ModuleForks

ROOT = Path(__file__).resolve().parents[2]
COLLECTIONS = ROOT / ".collections"
BIN = Path(os.environ.get("ANSIBLE_BIN") or Path(sys.executable).parent)
OLDEST_BIN = ROOT / ".cache/oldest-ansible/bin"  # `make test` installs it.
# The interpreter that modules run under. `make matrix` sets this and ANSIBLE_BIN to other versions.
HOST_PYTHON = os.environ.get("HOST_PYTHON", sys.executable)
MODULES = "ansible_collections.outage.recovery.plugins.modules"
_FORKS = ModuleForks(HOST_PYTHON, {"PYTHONPATH": str(COLLECTIONS)})


def ansible_version():
    ask = [BIN / "python", "-c", "from importlib.metadata import version; print(version('ansible-core'))"]
    return tuple(map(int, re.findall(r"\d+", subprocess.check_output(ask, text=True))[:3]))


def environment(**extra):
    return {
        **os.environ,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "ANSIBLE_COLLECTIONS_PATH": str(COLLECTIONS),
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_FORCE_COLOR": "0",  # Molecule sets it in CI, and it wins over the line above.
        "ANSIBLE_PIPELINING": "1",
        "ANSIBLE_CALLBACK_RESULT_FORMAT": "json",
        **extra,
    }


def run_playbook(playbook, *arguments, cwd=None, env=None, ansible=BIN):
    """Run `ansible-playbook`, and return the finished process with all of its output in `stdout`."""
    return subprocess.run(
        [ansible / "ansible-playbook", playbook, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=cwd,
        env=environment(**(env or {})),
        check=False,
    )


def run_tasks(*tasks, python=HOST_PYTHON, env=None):
    """Run tasks on localhost in one play, and return each one's result. A failed task does not stop the rest."""
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.json")
        steps = [{"ignore_errors": True, **task, "register": f"result_{n}"} for n, task in enumerate(tasks)]
        names = ", ".join(step["register"] for step in steps)
        save = {"copy": {"dest": str(results), "content": "{{ [" + names + "] | to_json }}"}, "check_mode": False}
        play = {"hosts": "localhost", "gather_facts": False, "tasks": [*steps, save]}
        play["vars"] = {"ansible_python_interpreter": python}
        Path(scratch, "play.yml").write_text(json.dumps([play]), encoding="utf-8")
        done = run_playbook(Path(scratch, "play.yml"), env=env)
        assert done.returncode == 0, done.stdout
        return json.loads(results.read_text(encoding="utf-8"))


def start_module(module, /, *, check=False, diff=False, prefix=(), env=None, **params):
    """Start a module as a process of its own, the way it runs on a host. It can be killed; see `finish_module`."""
    with tempfile.TemporaryFile("w+") as stdin:
        stdin.write(_arguments(check, diff, params))
        stdin.seek(0)
        return subprocess.Popen(
            [*prefix, HOST_PYTHON, "-m", f"{MODULES}.{module}"],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env={**os.environ, "PYTHONPATH": str(COLLECTIONS), **(env or {})},
        )


def finish_module(process):
    """Wait for a started module and return its result, with `failed` always present and `warnings` as texts."""
    return _result(*process.communicate())


def _arguments(check, diff, params):
    arguments = {**params, "_ansible_check_mode": check, "_ansible_diff": diff}
    return json.dumps({"ANSIBLE_MODULE_ARGS": arguments}, default=str)


def _result(stdout, stderr):
    assert stdout.strip(), stderr
    result = json.loads(stdout)
    # From ansible-core 2.22, a module tells the controller what to mask. The controller takes this out.
    result.pop("_ansible_new_secrets", None)
    # Before ansible-core 2.19, a warning is only its text.
    result["warnings"] = [one if isinstance(one, str) else one["event"]["msg"] for one in result.get("warnings", [])]
    return {"failed": False, **result}


def run_module(module, /, *, check=False, diff=False, prefix=(), env=None, **params):
    """Like one task of `run_tasks`, without the second that `ansible-playbook` needs to start."""
    if prefix or env:
        return finish_module(start_module(module, check=check, diff=diff, prefix=prefix, env=env, **params))
    return _result(*_FORKS.run(f"{MODULES}.{module}", _arguments(check, diff, params)))
