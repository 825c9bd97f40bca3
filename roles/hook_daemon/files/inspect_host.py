"""Runs on the host: say what is installed there, and what stands in the way. It changes nothing.

The argument is the question that tasks/preflight.yml asks, as JSON. Prints JSON.
"""

from __future__ import annotations

import importlib.util
import json
import os
import pwd
import re
import shutil
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# As in plugins/module_utils/_common/route_marker.py, which a bare host does not have.
ROUTE_MARKER = "hookd-route.json"
NOBODY = 65534


def entries(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if path.name != "lost+found") if directory.is_dir() else []


def text_of(path: str) -> str:
    return Path(path).read_text(encoding="utf-8") if os.path.isfile(path) else ""


def find_account(name: str) -> pwd.struct_passwd | None:
    try:
        return pwd.getpwnam(name)
    except (KeyError, ValueError):
        return None


def routes_in(state_dir: Path) -> list[Path]:
    return [path for path in entries(state_dir) if (path / ROUTE_MARKER).exists()]


def waiting_routes(state_dir: Path) -> list[str]:
    """The routes that have entries waiting or in quarantine."""

    def has_content(path: Path) -> bool:
        try:
            return path.is_file() and path.stat().st_size > 0
        except FileNotFoundError:  # hookd has just finished with it.
            return False

    return [
        route.name
        for route in routes_in(state_dir)
        if any(
            has_content(path) for pattern in ("*.jsonl*", "quarantine/*") for path in route.glob(f"journal/{pattern}")
        )
    ]


def is_closed_for(account: pwd.struct_passwd | None, directory: Path) -> bool:
    """Whether it is the account's own, and shut to everyone outside its group."""
    if not account or not directory.exists():
        return False
    status = directory.stat()
    return status.st_uid == account.pw_uid and not status.st_mode & 0o007


def may_write(account: pwd.struct_passwd | None, path: str) -> bool:
    """Ask the kernel as that account. One that is yet to be made will have the rights of nobody."""
    child = os.fork()
    if child == 0:
        allowed = False
        try:
            os.setgroups(os.getgrouplist(account.pw_name, account.pw_gid) if account else [])
            os.setgid(account.pw_gid if account else NOBODY)
            os.setuid(account.pw_uid if account else NOBODY)
            allowed = os.access(path, os.W_OK)
        finally:
            os._exit(0 if allowed else 1)
    return os.waitpid(child, 0)[1] == 0


def basic_problems(question: dict[str, Any]) -> Iterator[str]:
    if sys.version_info[:2] < (3, 9):  # noqa: UP036
        yield f"{sys.executable} is older than Python 3.9. Name a newer one in hook_daemon_python."
    if os.geteuid() != 0:
        yield "This role needs root. Set `become: true`."
    if not os.path.isdir("/run/systemd/system"):
        yield "hookd is installed as a systemd unit, and this host does not run systemd."
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", str(question["user"])):
        yield f"hook_daemon_user is {question['user']!r}, which is not an account's name."
    for path in [question["state_dir"], *question["other_paths"]]:
        if not (isinstance(path, str) and path.startswith("/") and path.isprintable() and ".." not in path.split("/")):
            yield (
                "hook_daemon_state_dir, hook_daemon_writable_paths and a route's journal must be absolute paths "
                f"without '..' or control characters, and {path!r} is not."
            )
    if "$" in str(question["state_dir"]):
        yield "hook_daemon_state_dir must not hold '$', which Ansible's modules would expand."


def state_dir_problems(question: dict[str, Any], account: pwd.struct_passwd | None) -> Iterator[str]:
    """The role changes this directory's owner, and a purge deletes it, so it must be hookd's and no one else's."""
    state_dir = Path(question["state_dir"])
    recorded = re.search(r"^# state_dir: (.*)$", text_of(question["unit"]), re.MULTILINE)
    in_use = Path(json.loads(recorded[1])) if recorded else None
    if any(Path(own) in (state_dir, *state_dir.parents) for own in (question["home"], question["config_dir"])):
        yield f"hook_daemon_state_dir cannot be {state_dir}: removing hookd deletes that directory."
    if in_use and in_use.resolve() == state_dir.resolve():
        return
    if in_use and question["state"] == "absent" and question["purge"]:
        yield f"hookd keeps its data in {in_use}, not in {state_dir}. Set hook_daemon_state_dir to purge it."
    if in_use and question["state"] == "present" and waiting_routes(in_use):
        yield (
            f"hookd has undelivered hooks in {in_use}, and moving to {state_dir} would strand them. "
            "Let them drain, or stop hookd and move the directory, and run this again."
        )
    if question["state"] == "absent" and not question["purge"]:
        return
    # An interrupted purge can leave files and no route.
    made_here = account and account.pw_gecos == question["user_comment"] and is_closed_for(account, state_dir)
    if state_dir.exists() and not state_dir.is_dir():
        yield f"hook_daemon_state_dir is {state_dir}, which is not a directory."
    elif entries(state_dir) and not routes_in(state_dir) and not made_here:
        yield f"{state_dir} holds files that are not hookd's. Set hook_daemon_state_dir to a directory of its own."


def path_problems(question: dict[str, Any], account: pwd.struct_passwd | None) -> Iterator[str]:
    for path in question["other_paths"]:
        if not os.path.exists(path):
            yield f"{path} does not exist, so the unit cannot make it writable. Create it first."
        elif not may_write(account, path):
            yield (
                f"The account {question['user']} may not write to {path}. "
                "Set hook_daemon_user to its owner, or give the account access."
            )


def addresses_of(listen: str) -> list[str]:
    """As systemd wants them, in numbers, with IPv4 first. Empty if `listen` names none."""
    host, dummy, port = listen.strip().rpartition(":")
    if not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65536):
        return []
    try:
        found = {str(info[4][0]) for info in socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)}
    except (OSError, ValueError):
        return []
    return sorted(f"[{address}]:{int(port)}" if ":" in address else f"{address}:{int(port)}" for address in found)


def bind_problems(addresses: list[str], question: dict[str, Any]) -> Iterator[str]:
    """For the message if hookd does not start, because systemd reports a port in use as an input/output error."""
    for address in addresses:
        host, dummy, port = address.rpartition(":")
        if not re.search(rf"^ListenStream=.*:{port}$", text_of(question["socket"]), re.MULTILINE):
            family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
            try:
                with socket.socket(family) as probe:
                    probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                    probe.bind((host.strip("[]"), int(port)))
            except OSError as error:
                yield f"Before this run, {address} could not be used: {error.strerror}."


def venv_package() -> str | None:
    """The Debian package without which this Python cannot make a virtual environment, if it is missing."""
    if importlib.util.find_spec("ensurepip") or not shutil.which("apt-get"):
        return None
    return f"python{sys.version_info[0]}.{sys.version_info[1]}-venv"


def purge_problems(question: dict[str, Any]) -> Iterator[str]:
    if question["state"] == "absent" and question["purge"] and not question["purge_undelivered"]:
        state_dir = Path(question["state_dir"])
        if waiting := waiting_routes(state_dir):
            yield (
                f"The purge would delete undelivered hooks in {', '.join(str(state_dir / name) for name in waiting)}. "
                "Let hookd deliver them, or set `hook_daemon_purge_undelivered: true` if they are not needed."
            )


def notes_on_waiting(question: dict[str, Any]) -> Iterator[str]:
    state_dir = Path(question["state_dir"])
    for name in waiting_routes(state_dir):
        if question["state"] == "absent":
            fate = "The purge deletes them." if question["purge"] else "They stay until hookd is installed again."
        elif name not in question["routes"]:
            fate = "hook_daemon_routes has no such route, so they stay there until it has."
        else:
            continue
        yield f"{state_dir / name} holds undelivered hooks. {fate}"


def inspect(question: dict[str, Any]) -> dict[str, Any]:
    problems = list(basic_problems(question))
    if problems:
        return {"problems": problems}
    account = find_account(question["user"])
    state_dir = Path(question["state_dir"]).resolve()
    notes = list(notes_on_waiting(question))
    problems += [*state_dir_problems(question, account), *purge_problems(question)]
    addresses = addresses_of(str(question["listen"]))
    if question["state"] == "present":
        if not addresses:
            problems.append(
                f"hook_daemon_listen is {question['listen']!r}. It must be an address or a name that this host knows, "
                'and a port, such as 127.0.0.1:8086 or "[::1]:8086".'
            )
        # In check mode, what an earlier task would have made is not there.
        (notes if question["check_mode"] else problems).extend(path_problems(question, account))
    contents = [str(path) for path in entries(Path(question["home"])) if str(path) != question["started"]]
    markers = [path for path in contents if path.endswith(".ready")]
    return {
        "problems": problems,
        "notes": notes,
        "python": f"{os.path.realpath(sys.executable)} {sys.version_info[:2]}",
        "venv_package": venv_package(),
        "user": account and {"comment": account.pw_gecos},
        "installed": os.path.exists(question["unit"]),
        "socket_installed": os.path.exists(question["socket"]),
        "addresses": addresses,
        "bind_problems": list(bind_problems(addresses, question)),
        "started": text_of(question["started"]),
        "ready": [path[: -len(".ready")] for path in markers if os.path.isdir(path[: -len(".ready")])],
        # Markers come first, so that a directory that is half removed does not count as ready.
        "contents": markers + [path for path in contents if path not in markers],
        "state_dir_exists": state_dir.exists(),
        "state_dir_owned": is_closed_for(account, state_dir),
        # A mount point can only be emptied.
        "to_purge": [str(path) for path in (entries(state_dir) if os.path.ismount(state_dir) else [state_dir])],
    }


if __name__ == "__main__":
    json.dump(inspect(json.loads(sys.argv[1])), sys.stdout)
