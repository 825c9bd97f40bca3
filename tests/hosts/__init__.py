"""Test hosts: Debian 12 with real systemd and sshd, made from Linux namespaces. They need root and no container engine.

    make molecule [SCENARIO=name]        run scenarios, each in a sandbox of its own
    make sandbox                         a shell in an empty sandbox: run `molecule converge -s NAME`, then `ssh HOST`

A sandbox has its own network, mounts and processes, so runs cannot meet, and all that a run started (receivers and
databases too) ends with it. It has no way out: no package index, no DNS. `$TMPDIR` is in memory and goes with it.

A scenario is a directory in extensions/molecule with a molecule.yml and an inventory.yml. The shared create step
boots every host that the inventory names. Inside the sandbox:

- A host's name resolves everywhere, and `controller` is the sandbox's end of the bridge (`CONTROLLER`). Bind
  PostgreSQL and receivers to that address, and allow `NETWORK`.
- `ssh HOST` and Ansible log in as the ordinary user `deploy`, who may use sudo. No connection variables are needed.
- `$TEST_HOSTS_WHEELS` is a directory of wheels for `hook_daemon_wheels`: hookd's dependencies and psycopg.
- `python -m tests.hosts disconnect HOST` pulls a host's cable, and `connect` plugs it in. It keeps running.
- From Python, `tests.hosts.host.Host(name)` does the same, and its `run()` works even while the cable is out.
"""

from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path("/var/cache/outage-recovery-hosts")
# Empty on the machine. Each sandbox mounts a tmpfs of its own here.
RUN = CACHE / "run"

NETWORK = "192.0.2.0/24"
CONTROLLER = "192.0.2.1"
BRIDGE = "bridge0"
LOGIN = "deploy"


class HostsError(Exception):
    """The hosts could not be made or reached. The message says what to do."""
