"""The network, mount and PID namespaces around one run. When their first process ends, the kernel removes the rest."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.hosts import BRIDGE, CHECKOUT, CONTROLLER, LOGIN, RUN, HostsError, cache, cgroups

TOOLS = ("debootstrap", "ip", "mount", "nsenter", "setpriv", "ssh", "ssh-keygen", "unshare")

SSH_CONFIG = f"""
User {LOGIN}
IdentityFile {RUN}/key
IdentitiesOnly yes
BatchMode yes
StrictHostKeyChecking no
UserKnownHostsFile /dev/null
LogLevel ERROR
# Notice a pulled cable on a connection that is already open.
ServerAliveInterval 2
ServerAliveCountMax 5
"""


def obstacle():
    """Why this machine cannot have test hosts, or None."""
    if sys.platform != "linux":
        return "they need Linux"
    if os.geteuid() != 0:
        return "they need root"
    if not cgroups.mount_point() or not os.access(cgroups.mount_point(), os.W_OK):
        return "they need a writable cgroup2 file system"
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True, check=False).returncode:
        return "they need the right to make namespaces"
    return None


def run(command):
    """Run a command in a new sandbox, and return its exit status."""
    missing = [tool for tool in TOOLS if not shutil.which(tool)]
    if missing:
        raise HostsError(f"The test hosts need {', '.join(missing)}. Run scripts/install-system-packages.")
    environment = _environment()
    RUN.mkdir(exist_ok=True)
    with cgroups.temporary() as cgroup:
        # Each link of the chain dies with the one before it, so even a SIGKILL here ends the whole sandbox.
        chain = ["setpriv", "--pdeathsig=KILL", "unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
        chain += [sys.executable, "-m", "tests.hosts.sandbox", *command]
        environment["TEST_HOSTS_CGROUP"] = str(cgroup)
        return subprocess.run(chain, cwd=CHECKOUT, env=environment, check=False).returncode


def _environment():
    """The caller's environment without proxies, and with all that the tools would write pointed into the sandbox."""
    return {
        **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
        "TEST_HOSTS_ROOT": str(cache.root_file_system()),
        "TEST_HOSTS_WHEELS": str(cache.wheels()),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": f"{CHECKOUT}:{CHECKOUT}/.collections",
        "TMPDIR": f"{RUN}/tmp",
        "MOLECULE_EPHEMERAL_DIRECTORY": f"{RUN}/molecule",
        "MOLECULE_COMMAND_BORDERS": "false",
        "ANSIBLE_HOME": f"{RUN}/ansible",
        "ANSIBLE_SSH_CONTROL_PATH_DIR": f"{RUN}/ssh",
        "ANSIBLE_COLLECTIONS_PATH": f"{CHECKOUT}/.collections",
        "ANSIBLE_HOST_KEY_CHECKING": "false",
        "ANSIBLE_PIPELINING": "true",
        "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3",
    }


def _furnish():
    def do(*command):
        subprocess.run(command, check=True)

    do("mount", "-t", "tmpfs", "-o", "mode=755", "sandbox", RUN)
    (RUN / "hosts").mkdir()
    (RUN / "tmp").mkdir()
    (RUN / "tmp").chmod(0o1777)
    do("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", LOGIN, "-f", RUN / "key")
    for name, target, text in (
        ("ssh_config", "/etc/ssh/ssh_config", SSH_CONFIG),
        ("names", "/etc/hosts", f"127.0.0.1 localhost {os.uname().nodename}\n{CONTROLLER} controller\n"),
    ):
        (RUN / name).write_text(text)
        do("mount", "--bind", RUN / name, target)
    do("ip", "link", "set", "lo", "up")
    # Without an address of its own, a bridge changes it as hosts come and go.
    do("ip", "link", "add", BRIDGE, "address", "02:00:00:00:00:01", "up", "type", "bridge")
    do("ip", "address", "add", f"{CONTROLLER}/24", "dev", BRIDGE)


def _be_init(command):
    """Run the command, and reap the orphans that fall to the first process of a PID namespace."""
    if os.getpid() != 1:
        sys.exit("This is the inside of a sandbox. Use `python -m tests.hosts sandbox COMMAND`.")
    os.umask(0o022)
    _furnish()
    child = subprocess.Popen(command)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_be_init(sys.argv[1:]))
