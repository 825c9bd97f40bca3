"""One test host, as seen from inside a sandbox."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

from tests.hosts import BRIDGE, CONTROLLER, RUN, HostsError, cgroups
from tests.support.waiting import wait_for

FIRST_NUMBER = 11


class Host:
    def __init__(self, name):
        if "TEST_HOSTS_CGROUP" not in os.environ:
            raise HostsError("Test hosts exist only inside a sandbox. Use `make molecule` or `make sandbox`.")
        if not re.fullmatch(r"[a-z][a-z0-9-]{0,11}", name) or name in ("controller", "localhost"):
            raise HostsError(f"{name!r} cannot name a test host. Use up to 12 small letters, digits and hyphens.")
        self.name = name
        self._directory = RUN / "hosts" / name
        self._cgroup = Path(os.environ["TEST_HOSTS_CGROUP"], name)
        self._link = f"to-{name}"

    @classmethod
    def all(cls):
        return [cls(path.name) for path in sorted(RUN.glob("hosts/*"))]

    @property
    def exists(self):
        return self._directory.exists()

    @property
    def address(self):
        return socket.gethostbyname(self.name)

    def boot(self):
        """Start the host from a pristine root file system, and wait until systemd has started everything."""
        self._directory.mkdir()
        self._cgroup.mkdir()
        self._plug_in()
        log = self._directory / "boot.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [
                    *("sh", "-ec", 'echo $$ > "$0/cgroup.procs"; exec "$@"', self._cgroup),
                    *("nsenter", f"--net={self._directory}/net"),
                    *("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child"),
                    *(Path(__file__).with_name("boot.sh"), self.name, self._directory, RUN),
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

        def booted():
            if process.poll() is not None:
                raise HostsError(f"{self.name} did not boot:\n{log.read_text()}")
            return self._init() and self.run("systemctl is-active multi-user.target ssh", check=False) == "active\n" * 2

        wait_for(booted)

    def destroy(self):
        cgroups.remove(self._cgroup)
        # These fail where a boot did not get as far as making them.
        subprocess.run(["ip", "link", "delete", self._link], capture_output=True, check=False)
        subprocess.run(["umount", self._directory / "net"], capture_output=True, check=False)
        shutil.rmtree(self._directory)

    def disconnect(self):
        subprocess.run(["ip", "link", "set", self._link, "down"], check=True)

    def connect(self):
        subprocess.run(["ip", "link", "set", self._link, "up"], check=True)
        # Either side may remember that the other could not be found.
        subprocess.run(["ip", "neighbour", "flush", "to", self.address], check=True)
        self.run("ip neighbour flush all")
        wait_for(self._answers)

    def run(self, script, *, stdin="", check=True):
        """Run a shell script on the host as root, without the network, and return its standard output."""
        done = subprocess.run(
            ["nsenter", f"--target={self._init()}", "--all", "/bin/sh", "-ec", script],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env={"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"},
            check=False,
        )
        if check and done.returncode:
            raise HostsError(f"{self.name}: `{script}` gave {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout

    def _plug_in(self):
        names = RUN / "names"
        known = names.read_text().splitlines()
        if not any(line.endswith(f" {self.name}") for line in known[1:]):
            with names.open("a") as file:
                file.write(f"{CONTROLLER.rpartition('.')[0]}.{FIRST_NUMBER + len(known) - 2} {self.name}\n")
        namespace = self._directory / "net"
        namespace.touch()
        inside = ("nsenter", f"--net={namespace}")
        for command in (
            ("unshare", f"--net={namespace}", "true"),
            ("ip", "link", "add", self._link, "type", "veth", "peer", "name", "eth0", "netns", namespace),
            ("ip", "link", "set", self._link, "master", BRIDGE, "up"),
            (*inside, "ip", "address", "add", f"{self.address}/24", "dev", "eth0"),
            (*inside, "ip", "link", "set", "eth0", "up"),
        ):
            subprocess.run(command, check=True)

    def _init(self):
        """The process id of the host's systemd, or None before it has started."""
        processes = self._cgroup / "init.scope/cgroup.procs"
        for pid in processes.read_text().split() if processes.exists() else ():
            try:
                status = Path(f"/proc/{pid}/status").read_text()
            except OSError:
                continue
            if re.search(r"^NSpid:\t\d+\t1$", status, re.MULTILINE):
                return pid
        return None

    def _answers(self):
        with socket.socket() as probe:
            probe.settimeout(1)
            return probe.connect_ex((self.address, 22)) == 0
