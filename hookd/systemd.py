"""systemd's notification protocol, as sd_notify(3) describes it."""

from __future__ import annotations

import os
import socket
from contextlib import suppress


class Systemd:
    """Does nothing unless systemd started the process."""

    def __init__(self) -> None:
        # Taken out of the environment, so that no command receiver speaks for hookd.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        os.environ.pop("WATCHDOG_PID", None)
        self.heartbeat_seconds = min(5.0, int(os.environ.pop("WATCHDOG_USEC", "15000000")) / 3e6)

    def notify(self, state: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
                sender.sendto(state.encode(), socket.MSG_DONTWAIT, self._address)
