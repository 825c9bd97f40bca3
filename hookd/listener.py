"""Accept connections, a bounded number of them, and end them without cutting off a request."""

from __future__ import annotations

import asyncio
import asyncio.sslproto
import errno
import logging
import resource
import socket
import sys
import time
from collections.abc import Awaitable
from typing import Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ..plugins.module_utils._common.errors import RecoveryError
from .tls import Certificate

# These bound the memory. A TLS connection has several more buffers, which only Python 3.11 lets us keep small.
_MOST_CONNECTIONS = 1000
_MOST_WITH_TLS = 250 if sys.version_info >= (3, 11) else 100
_READ_BYTES = 32 << 10
_PATIENCE = 3.0  # For a silent client, in seconds, while others wait for its place or hookd is stopping.
_REUSE_SECONDS = 1.0  # When hookd stops, a client that was answered this lately may be sending its next request.


class Connection:
    __slots__ = ("client", "handshake", "heard", "request_began", "used", "working")

    def __init__(self, client: socket.socket | None = None) -> None:
        self.client = client
        self.heard = time.monotonic()  # When the client last did its part.
        self.working = False  # True while the client waits for hookd.
        self.request_began: float | None = None
        self.used = False
        self.handshake: asyncio.Task[None] | None = None

    def has_unread_bytes(self) -> bool:
        """Then it is hookd that is behind, and not the client."""
        try:
            return bool(self.client and self.client.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError:
            return False


Handler = Callable[[web.BaseRequest, Connection], Awaitable[web.StreamResponse]]


def bind(host: str, port: int) -> list[socket.socket]:
    """Every address of the host. `localhost` can have one that this machine lacks."""
    sockets, problem = [], None
    try:
        for family, address in {
            (found[0], found[4]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        }:
            try:
                sockets.append(socket.create_server(address, family=family, backlog=4096))
            except OSError as error:
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
                problem = error
        if problem and not sockets:
            raise problem
    except OSError as error:
        raise RecoveryError(f"listen: cannot use {host}:{port}: {error.strerror}.") from error
    return sockets


class Listener(web.Server):
    """When every place is taken, the clients that have been silent longest make room. The rest wait in the kernel."""

    def __init__(self, handle: Handler, sockets: list[socket.socket], certificate: Certificate | None) -> None:
        super().__init__(
            self._serve,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=75,
            read_bufsize=_READ_BYTES // 2,
            handler_cancellation=True,
        )
        logging.getLogger("aiohttp.server").addFilter(_without_request_text)
        # asyncio has no public setting for this. Without it, 240 uploads over TLS take 400 MB instead of 130.
        asyncio.sslproto.SSLProtocol.max_size = _READ_BYTES
        self._handle = handle
        self._sockets = sockets
        self._certificate = certificate
        self._open: dict[web.RequestHandler, Connection] = {}
        self._stopping = False
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # An upload takes two descriptors, and delivery must keep some.
        self._most = max(
            8,
            min(_MOST_WITH_TLS if certificate else _MOST_CONNECTIONS, (descriptors - min(256, descriptors // 4)) // 2),
        )
        for listening in sockets:
            listening.setblocking(False)
            self._watch(listening)

    def discourage_reuse(self) -> None:
        """From now on each answer ends its connection, so that no client is about to use one when hookd ends."""
        self._stopping = True

    def has_requests_from_before(self, moment: float) -> bool:
        return any((connection.request_began or moment) < moment for connection in self._open.values())

    async def stop(self, seconds: float) -> None:
        """Whoever has not been accepted yet stays in the socket's queue, which systemd keeps for the next hookd."""
        sockets, self._sockets = self._sockets, []
        for listening in sockets:
            asyncio.get_running_loop().remove_reader(listening)
            listening.close()
        end = time.monotonic() + seconds
        while time.monotonic() < end and any(
            connection.request_began
            or time.monotonic() - connection.heard < (_REUSE_SECONDS if connection.used else _PATIENCE)
            for connection in self._open.values()
        ):
            await asyncio.sleep(0.02)
        for protocol in list(self._open):
            self._drop(protocol)
        await self.shutdown(1)

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        self._open.pop(handler, None)
        super().connection_lost(handler, exc)

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = self._open.get(request.protocol) or Connection()
        connection.request_began = connection.heard = time.monotonic()
        connection.working = connection.used = True
        try:
            response = await self._handle(request, connection)
        finally:
            connection.request_began, connection.heard, connection.working = None, time.monotonic(), False
        if self._stopping or len(self._open) >= self._most:
            response.force_close()
        return response

    def _watch(self, listening: socket.socket) -> None:
        if listening in self._sockets:
            asyncio.get_running_loop().add_reader(listening, self._accept, listening)

    def _accept(self, listening: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        if len(self._open) >= self._most:
            self._make_room()
        while len(self._open) < self._most:
            try:
                client = listening.accept()[0]
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:
                logging.error("cannot accept a connection: %s", error.strerror)
                break
            protocol, connection = self(), Connection(client)
            self._open[protocol] = connection
            connection.handshake = loop.create_task(self._connect(client, protocol, connection))
        loop.remove_reader(listening)
        loop.call_later(0.02, self._watch, listening)

    async def _connect(self, client: socket.socket, protocol: web.RequestHandler, connection: Connection) -> None:
        tls = self._certificate.context() if self._certificate else None
        try:
            transport, dummy = await asyncio.get_running_loop().connect_accepted_socket(
                lambda: protocol, client, ssl=tls, ssl_handshake_timeout=10 if tls else None
            )
        except OSError:
            self._open.pop(protocol, None)
            return
        if hasattr(transport, "max_size"):  # How much asyncio reads at once.
            transport.max_size = _READ_BYTES
        if hasattr(transport, "set_read_buffer_limits"):  # How much it keeps before decrypting.
            transport.set_read_buffer_limits(_READ_BYTES)
        connection.handshake, connection.heard = None, time.monotonic()

    def _make_room(self) -> None:
        long_ago = time.monotonic() - _PATIENCE
        silent = [item for item in self._open.items() if not item[1].working and item[1].heard < long_ago]
        for protocol, connection in sorted(silent, key=lambda item: item[1].heard)[: self._most // 8]:
            if connection.has_unread_bytes():
                connection.heard += _PATIENCE / 10
            else:
                self._drop(protocol)

    def _drop(self, protocol: web.RequestHandler) -> None:
        connection = self._open.pop(protocol)
        if connection.handshake:
            connection.handshake.cancel()
        elif protocol.transport:
            protocol.transport.abort()


def _without_request_text(record: logging.LogRecord) -> bool:
    """aiohttp's error for a malformed request quotes the line, which can be the one with the token."""
    if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError):
        record.msg, record.args, record.exc_info = "refused a malformed request", (), None
    return True
