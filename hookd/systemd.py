"""systemd's notifications and passed sockets, as sd_notify(3) and sd_listen_fds(3) describe them."""

from __future__ import annotations

import os
import socket
from contextlib import suppress

_FIRST_PASSED_FD = 3


class Systemd:
    """Does nothing unless systemd started the process."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no command receiver speaks for hookd.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        os.environ.pop("WATCHDOG_PID", None)
        self.heartbeat_seconds = min(5.0, int(os.environ.pop("WATCHDOG_USEC", "15000000")) / 3e6)
        os.environ.pop("LISTEN_FDNAMES", None)
        count, meant_for = int(os.environ.pop("LISTEN_FDS", "0")), os.environ.pop("LISTEN_PID", "")
        self.sockets = [
            socket.socket(fileno=_FIRST_PASSED_FD + n) for n in range(count) if meant_for == str(os.getpid())
        ]
        for passed in self.sockets:
            passed.set_inheritable(False)

    def notify(self, state: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)
