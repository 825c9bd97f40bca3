"""A connection on which everything ends by one deadline.

A socket's own time-out covers neither a name lookup nor a reply that trickles in.
"""

from __future__ import annotations

import io
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

_SENT_TOGETHER = 1 << 16


class TimedSocket(io.RawIOBase):
    """As much of a socket as http.client uses. Call `finish_sending` before reading."""

    def __init__(self, connected: socket.socket, end: float) -> None:
        self._socket = connected
        self._end = end
        self._unsent = b""

    def sendall(self, data: bytes) -> None:
        self._unsent += data
        if len(self._unsent) >= _SENT_TOGETHER:
            self.finish_sending()

    def finish_sending(self) -> None:
        rest, self._unsent = memoryview(self._unsent), b""
        while rest:
            self._socket.settimeout(_seconds_left(self._end))
            rest = rest[self._socket.send(rest) :]

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._socket.settimeout(_seconds_left(self._end))
        return self._socket.recv_into(buffer)


@contextmanager
def connected(host: str, port: int, tls: ssl.SSLContext | None, timeout: float) -> Iterator[TimedSocket]:
    """Whatever takes longer than `timeout` from now raises socket.timeout."""
    end = time.monotonic() + timeout
    with _connect(host, port, end) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls is None:
            yield TimedSocket(plain, end)
        else:
            plain.settimeout(_seconds_left(end))
            with tls.wrap_socket(plain, server_hostname=host) as secure:
                yield TimedSocket(secure, end)


def _connect(host: str, port: int, end: float) -> socket.socket:
    """To the first of the host's addresses that answers."""
    failure = OSError("the name has no address")
    for family, kind, protocol, dummy, address in _addresses(host, port, end):
        candidate = None
        try:
            candidate = socket.socket(family, kind, protocol)
            candidate.settimeout(_seconds_left(end))
            candidate.connect(address)
            return candidate
        except OSError as error:
            failure = error
            if candidate:
                candidate.close()
    raise failure


def _addresses(host: str, port: int, end: float) -> Sequence[Any]:
    with suppress(socket.gaierror):
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    answer: Sequence[Any] | OSError = socket.timeout("the name lookup timed out")

    def look_up() -> None:
        nonlocal answer
        try:
            answer = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError as error:
            answer = error

    lookup = threading.Thread(target=look_up, daemon=True)  # It cannot be interrupted, only left behind.
    lookup.start()
    lookup.join(_seconds_left(end))
    if isinstance(answer, OSError):
        raise answer
    return answer


def _seconds_left(end: float) -> float:
    left = end - time.monotonic()
    if left <= 0:
        raise socket.timeout("timed out")
    return left
