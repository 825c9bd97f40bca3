"""Take a flock, or find out who holds one without touching it."""

from __future__ import annotations

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .processes import all_pids, find_process


class Holder(NamedTuple):
    pid: int
    name: str

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})"


def acquire(fd: int, timeout: float) -> bool:
    """Take the exclusive flock, waiting up to `timeout` seconds. Closing `fd` releases it."""
    end = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= end:
                return False
            time.sleep(0.02)


def find_holder(fd: int) -> Holder | None:
    """Who has a flock on the file that `fd` is open on.

    Trying the lock would be simpler, but for that instant it would make the owner's own attempt fail.
    """
    info = os.fstat(fd)
    place = f"{os.major(info.st_dev):02x}:{os.minor(info.st_dev):02x}:{info.st_ino}"
    rows = (line.split() for line in Path("/proc/locks").read_text(encoding="ascii").splitlines())
    listed = next((int(row[4]) for row in rows if row[1] == "FLOCK" and row[5] == place), None)
    # /proc/locks names the process that took the lock, which may have handed it on, as `flock 9` does. On
    # btrfs and overlayfs it also gives another device than stat does.
    process = (listed and find_process(listed)) or find_process(_pid_with_locked_descriptor(fd))
    if process:
        return Holder(process.pid, process.name)
    return None if listed is None else Holder(listed, "a process of another user")


def _pid_with_locked_descriptor(fd: int) -> int:
    path = os.readlink(f"/proc/self/fd/{fd}")
    for pid in all_pids():
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    same_file = os.readlink(f"/proc/{pid}/fd/{number}") == path
                    if same_file and b"FLOCK" in Path(f"/proc/{pid}/fdinfo/{number}").read_bytes():
                        return pid
    return 0
