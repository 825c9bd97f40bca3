"""The command line. Exit status: 0 after SIGTERM or a good --check, 2 for a bad configuration, else 1."""

from __future__ import annotations

import argparse
import asyncio
import logging
import os
import pwd
import sys

from ..plugins.module_utils._common.errors import RecoveryError
from .config import parse_config
from .daemon import serve
from .schema import read_yaml


def main() -> int:
    parser = argparse.ArgumentParser(prog="hookd", description="Store hooks and forward them to their receivers.")
    parser.add_argument("--config", required=True, metavar="FILE", help="the configuration, in YAML")
    parser.add_argument("--check", action="store_true", help="check the configuration and exit")
    parser.add_argument("--user", metavar="NAME", help="as root: become this user once the file has been read")
    arguments = parser.parse_args()
    try:
        document = read_yaml(arguments.config)
        if arguments.user:
            _become(arguments.user)
        config = parse_config(document)
    except RecoveryError as error:
        print(f"hookd: {arguments.config}: {error}", file=sys.stderr)
        return 2
    if arguments.check:
        print(f"hookd: {arguments.config} is valid")
        return 0

    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(message)s")
    # Reading a backlog keeps a delivery thread busy. This bounds how long it keeps the server waiting each time.
    sys.setswitchinterval(0.0005)
    try:
        if not asyncio.run(serve(config)):
            logging.warning(
                "shutdown_timeout has passed, so hookd stops without waiting for the deliveries that are under way"
            )
            os._exit(1)  # A normal exit would wait for the threads that send.
    except RecoveryError as error:
        print(f"hookd: {error}", file=sys.stderr)
        return 1
    return 0


def _become(name: str) -> None:
    """So that --check finds a certificate that the service's account cannot read."""
    try:
        user = pwd.getpwnam(name)
        os.initgroups(name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
    except (KeyError, PermissionError) as error:
        raise RecoveryError(f"--user: cannot become {name}. It must exist, and only root can switch.") from error


if __name__ == "__main__":
    sys.exit(main())
