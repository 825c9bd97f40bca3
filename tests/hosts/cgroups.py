"""A cgroup for each sandbox, with one below it for each host. They are all that does not go with the namespaces."""

import fcntl
import os
import signal
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.hosts import CACHE
from tests.support.waiting import wait_for

PREFIX = "outage-recovery-hosts-"


def mount_point():
    """Where version 2 of the cgroup file system is mounted, or None."""
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return next((Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"), None)


@contextmanager
def temporary():
    """A new cgroup, locked while in use. One that nobody has locked was left by a killed run, and is removed."""
    with (CACHE / "cgroups.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for other in mount_point().glob(f"{PREFIX}*"):
            with suppress(BlockingIOError, FileNotFoundError):
                os.close(_claim(other))
                remove(other)
        path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=mount_point()))
        claim = _claim(path)
    try:
        yield path
    finally:
        remove(path)
        os.close(claim)


def remove(cgroup):
    """Kill every process in a cgroup and below it, then remove them all."""

    def gone():
        for directory, dummy, dummy in os.walk(cgroup, topdown=False):
            # A cgroup is busy until its processes have ended, and a host's systemd may remove it first.
            with suppress(OSError):
                for pid in map(int, Path(directory, "cgroup.procs").read_text().split()):
                    if pid:  # 0 stands for a process that this PID namespace cannot see.
                        os.kill(pid, signal.SIGKILL)
                os.rmdir(directory)
        return not cgroup.exists()

    wait_for(gone)


def _claim(cgroup):
    descriptor = os.open(cgroup, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise
    return descriptor
