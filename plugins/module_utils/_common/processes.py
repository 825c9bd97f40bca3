"""What Linux's /proc says about other processes."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import NamedTuple

from .text import printable


class Process(NamedTuple):
    pid: int
    name: str  # Never the arguments, which can hold secrets.
    parent: int
    session: int
    started: float

    def __str__(self) -> str:
        return f"pid {self.pid} ({self.name})"


def find_process(pid: int) -> Process | None:
    """None if it has ended, or is hidden from this user."""
    try:
        head, dummy, tail = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
    except OSError:
        return None
    fields = tail.split()
    if not fields or fields[0] == b"Z":
        return None
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    name = printable(os.fsdecode(head.partition(b"(")[2]))
    return Process(pid, name, int(fields[1]), int(fields[3]), time.time() - age)


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def arguments(pid: int) -> list[str]:
    """Without the program's name."""
    return _words(pid, "cmdline")[1:]


def environment(pid: int) -> dict[str, str]:
    """Empty for another user's process, unless this is root."""
    return {name: value for name, dummy, value in (word.partition("=") for word in _words(pid, "environ"))}


def _words(pid: int, file: str) -> list[str]:
    try:
        return Path(f"/proc/{pid}/{file}").read_bytes().decode(errors="surrogateescape").rstrip("\0").split("\0")
    except OSError:
        return []


def own_ancestors() -> set[int]:
    """With this process itself."""
    found: set[int] = set()
    process = find_process(os.getpid())
    while process and process.pid not in found:
        found.add(process.pid)
        process = find_process(process.parent)
    return found


def family(leader: int) -> set[int]:
    """A session leader's session, and all that descends from it."""
    processes = [process for process in map(find_process, all_pids()) if process]
    members = {process.pid for process in processes if process.session == leader}
    while True:
        children = {process.pid for process in processes if process.parent in members} - members
        if not children:
            return members
        members |= children
