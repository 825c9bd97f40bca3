"""Who is running this, for audit trails."""

from __future__ import annotations

import os
import pwd
import socket


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def default_operator() -> str:
    """`user@host`, naming the person behind sudo where there is one."""
    return f"{os.environ.get('SUDO_USER') or user_name(os.getuid())}@{socket.gethostname()}"
