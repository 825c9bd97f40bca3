"""The command line of the test hosts."""

import argparse
import os
import signal
import sys
import time

from tests.hosts import CHECKOUT, HostsError, sandbox
from tests.hosts.host import Host


def molecule(names):
    """Run Molecule scenarios, by default all of them, each in a sandbox of its own."""
    known = sorted(path.parent.name for path in CHECKOUT.glob("extensions/molecule/*/molecule.yml"))
    if not known or set(names) - set(known):
        raise HostsError(f"No such scenario. extensions/molecule has: {', '.join(known) or 'none'}.")
    if obstacle := sandbox.obstacle():
        message = f"LEFT OUT: the Molecule scenarios ({', '.join(names or known)}). No test hosts here: {obstacle}."
        if os.environ.get("CI") == "true":
            raise HostsError(f"{message} With CI=true that is a failure.")
        print(message)
        return 0
    statuses = []
    for name in names or known:
        start = time.monotonic()
        statuses.append(sandbox.run(["molecule", "test", "--scenario-name", name]))
        print(f"Scenario {name} {'FAILED' if statuses[-1] else 'passed'} in {time.monotonic() - start:.0f} s.")
    failed = sum(map(bool, statuses))
    print(f"molecule: {len(statuses) - failed} passed, {failed} failed")
    return 1 if failed else 0


def in_sandbox(command):
    """Run a command, by default a shell, in an empty sandbox."""
    if obstacle := sandbox.obstacle():
        raise HostsError(f"No test hosts here: {obstacle}.")
    return sandbox.run(command or ["bash"])


def create(names):
    """Boot the named hosts, unless they are there."""
    for host in map(Host, names):
        if not host.exists:
            host.boot()
            print(host.name, host.address)


def destroy(names):
    """Remove the named hosts, by default all of them."""
    for host in _existing(names) or Host.all():
        host.destroy()
        print(host.name)


def disconnect(names):
    """Make the named hosts unreachable."""
    for host in _existing(names):
        host.disconnect()


def connect(names):
    """Make the named hosts reachable again."""
    for host in _existing(names):
        host.connect()


def _existing(names):
    hosts = [Host(name) for name in names]
    missing = [host.name for host in hosts if not host.exists]
    if missing:
        raise HostsError(f"This sandbox has no host named {', '.join(missing)}.")
    return hosts


def main():
    actions = {action.__name__: action for action in (molecule, create, destroy, disconnect, connect)}
    actions["sandbox"] = in_sandbox
    parser = argparse.ArgumentParser(
        prog="python -m tests.hosts",
        epilog="\n".join(f"{name:12}{action.__doc__}" for name, action in actions.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("action", choices=actions)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return actions[options.action](options.arguments)
    except HostsError as error:
        return str(error)
    except KeyboardInterrupt:
        return "Interrupted."


if __name__ == "__main__":
    sys.exit(main())
