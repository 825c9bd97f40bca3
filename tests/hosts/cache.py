"""What the hosts need from the internet: a root file system and wheels. Each is built once and kept in CACHE."""

import fcntl
import hashlib
import platform
import shutil
import subprocess
import sys

from tests.hosts import CACHE, CHECKOUT, LOGIN, HostsError

SUITE = "bookworm"
PYTHON_VERSION = "3.11"
PACKAGES = "systemd,systemd-sysv,dbus,python3,python3-venv,python3-apt,openssh-server,iproute2,sudo,procps"

# The masked units would act on the kernel, which the hosts share with the machine, or wake up in the middle of a test.
CUSTOMISE = f"""
useradd --create-home --shell /bin/bash --password '*' {LOGIN}
echo '{LOGIN} ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/{LOGIN}
echo LANG=C.UTF-8 > /etc/default/locale
: > /etc/machine-id
: > /etc/resolv.conf
: > /etc/apt/sources.list
rm -rf /var/cache/apt/archives/*.deb /var/lib/apt/lists/*
for unit in systemd-sysctl.service systemd-modules-load.service systemd-binfmt.service systemd-timesyncd.service \\
        systemd-random-seed.service systemd-pstore.service systemd-journald-audit.socket modprobe@.service \\
        proc-sys-fs-binfmt_misc.automount sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \\
        sys-fs-fuse-connections.mount dev-hugepages.mount getty.target timers.target e2scrub_reap.service; do
    ln -sf /dev/null "/etc/systemd/system/$unit"
done
"""


def root_file_system():
    def build(target):
        # In namespaces of its own, so that an interrupted debootstrap leaves nothing mounted.
        debootstrap = ["debootstrap", "--variant=minbase", f"--include={PACKAGES}", SUITE, target, *_apt_mirror()]
        _quietly("unshare", "--mount", "--pid", "--fork", "--kill-child", *debootstrap)
        _quietly("chroot", target, "/bin/sh", "-ec", CUSTOMISE)

    return _cached("root", SUITE + PACKAGES + CUSTOMISE, build)


def wheels():
    files = [CHECKOUT / "hookd/requirements.txt", CHECKOUT / "requirements.txt"]

    def build(target):
        _quietly(
            *(sys.executable, "-m", "pip", "download", "--only-binary=:all:", f"--dest={target}"),
            f"--python-version={PYTHON_VERSION}",
            *(f"--platform={tag}_{platform.machine()}" for tag in ("manylinux_2_28", "manylinux2014")),
            *(f"--requirement={file}" for file in files),
            # pip judges markers by the Python that runs it, and so leaves this one out on 3.13 and newer.
            "typing-extensions",
        )

    return _cached("wheels", PYTHON_VERSION + "".join(file.read_text() for file in files), build)


def _cached(kind, recipe, build):
    """The directory that `build` makes. It gets its name only when whole, and another recipe gives another name."""
    path = CACHE / f"{kind}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{kind}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            print(f"Building {path} for the test hosts. This is done once, and can take minutes.", flush=True)
            partial = CACHE / f"{kind}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            try:
                build(partial)
                partial.rename(path)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return path


def _apt_mirror():
    """The machine's own Debian mirror as a list of one, or an empty list, which leaves the choice to debootstrap."""
    if not shutil.which("apt-get"):
        return []
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian", f"Codename: {SUITE}"]
    mirrors = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return [mirror for mirror in mirrors if mirror.startswith(("http://", "https://"))][:1]


def _quietly(*command):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        raise HostsError(f"{' '.join(map(str, command))}\nfailed with:\n{done.stdout[-3000:]}")
