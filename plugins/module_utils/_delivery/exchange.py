"""One HTTP request that ends on time, and that knows whether anything was sent."""

from __future__ import annotations

import http.client
import re
import socket
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, cast
from urllib.parse import quote, urlsplit

from .._common.errors import RecoveryError
from .._common.text import key_only
from .outcome import TIMED_OUT, Attempt, Outcome
from .timed_socket import TimedSocket, connected
from .webhook import Body

_MOST_REPLY_BYTES = 16 << 20
_USER_AGENT = "outage.recovery"
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t\x20-\x7e]*")


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes | None  # None if it broke off after the status.

    @property
    def text(self) -> str:
        """The start of the body, for a message."""
        return (self.body or b"")[:65536].decode(errors="replace")


def checked_headers(headers: Mapping[str, Any] | None, option: str) -> dict[str, str]:
    """Trims values, since one read from a file ends in a newline."""
    checked = {}
    for name, value in (headers or {}).items():
        text = str(value).strip()
        if value is None or not _HEADER_NAME.fullmatch(str(name)) or not _HEADER_VALUE.fullmatch(text):
            raise RecoveryError(f"{option}: {key_only(name)} is not a valid header. Give one line of ASCII.")
        checked[str(name).title()] = text
    return checked


def quoted_target(path_and_query: str) -> str:
    """Escapes what a request line cannot hold, and leaves alone what is escaped already."""
    return quote(path_and_query, "%/?:@!$&'()*+,;={}")


class Endpoint:
    """A server, with the TLS options for it. Redirects are not followed and no proxy is used.

    Every request has a connection of its own: on one that was kept open, a failure would not tell whether the
    server had closed it before the request or after.
    """

    def __init__(self, url: str, options: Mapping[str, Any], option: str) -> None:
        try:
            parts = urlsplit(url.strip())
            self._default_port = 443 if parts.scheme == "https" else 80
            self._host = (parts.hostname or "").encode("idna").decode()
            self._port = parts.port or self._default_port
            if parts.scheme not in ("http", "https") or not re.fullmatch(r"[!-~]+", self._host):
                raise ValueError(url)
        except ValueError as error:
            raise RecoveryError(f"{option} is not a URL such as http://host:8085 or https://host/path.") from error
        if parts.username is not None:
            raise RecoveryError(f"{option} holds credentials. Pass them as a secret header, which is masked.")
        self.origin = f"{parts.scheme}://{parts.netloc}"  # Messages show only this: a webhook's path is a secret.
        self.target = quoted_target((parts.path or "/") + (f"?{parts.query}" if parts.query else ""))
        self._tls = _tls_context(options, option) if parts.scheme == "https" else None

    def request(
        self, method: str, target: str, headers: Mapping[str, str], body: bytes | None, timeout: float
    ) -> Reply | Attempt:
        """The reply, or the failed attempt if there was none."""
        return self.stream(method, target, headers.items(), None if body is None else Body.of(body), timeout)

    def stream(
        self, method: str, target: str, headers: Iterable[tuple[str, str]], body: Body | None, timeout: float
    ) -> Reply | Attempt:
        """Like `request`, but a header can be repeated and the body need not be in memory."""
        reply, reached = None, False
        try:
            with connected(self._host, self._port, self._tls, timeout) as wire:
                reached = True
                # A server may refuse and hang up before it has read the body. Its reply still counts.
                with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLError):
                    self._send(wire, method, target, list(headers), body)
                with _FinalResponse(cast(socket.socket, wire), method=method) as response:
                    response.begin()
                    reply = Reply(response.status, response.headers, None)
                    content = response.read(_MOST_REPLY_BYTES)
                    whole = not response.length or len(content) == _MOST_REPLY_BYTES  # `length` has yet to come.
                    return reply._replace(body=content) if whole else reply
        except (OSError, ValueError, http.client.HTTPException, RecoveryError) as error:
            return reply or self._failure(error, reached)

    def _send(
        self, wire: TimedSocket, method: str, target: str, headers: list[tuple[str, str]], body: Body | None
    ) -> None:
        request = http.client.HTTPConnection(self._host, self._port)
        request.sock, request.default_port = wire, self._default_port
        given = {name.lower() for name, dummy in headers}
        request.putrequest(method, target, "host" in given, "accept-encoding" in given)
        length = [] if body is None else [("Content-Length", str(body.size))]
        unless_given = [("User-Agent", _USER_AGENT), *length, ("Connection", "close")]
        for name, value in [*headers, *(pair for pair in unless_given if pair[0].lower() not in given)]:
            request.putheader(name, value)
        request.endheaders()
        for chunk in body.chunks() if body else ():
            wire.sendall(chunk)
        wire.finish_sending()

    def _failure(self, error: Exception, reached: bool) -> Attempt:
        words = getattr(error, "strerror", None) or str(error)
        if isinstance(error, ssl.SSLError) and _is_tls_refusal(error, handshaking=not reached):
            return Attempt(Outcome.MISCONFIGURED, "TLS failure", f"{self.origin}: {words}", reached=False)
        if not reached:
            return Attempt(Outcome.NOT_TAKEN, "never connected", f"{self.origin}: {words}", reached=False)
        if isinstance(error, socket.timeout):
            return Attempt(Outcome.UNKNOWN, "timed out", f"{self.origin} did not answer in time", TIMED_OUT)
        return Attempt(Outcome.UNKNOWN, "connection lost", f"{self.origin}: {type(error).__name__}")


class _FinalResponse(http.client.HTTPResponse):
    """http.client reads past 100 Continue, but takes any other interim reply for the answer."""

    def begin(self) -> None:
        super().begin()
        while 102 <= self.status < 200:  # After 101, what follows is no longer HTTP.
            self.headers = None  # type: ignore[assignment]  # Else `begin` thinks that it has run.
            super().begin()


def _is_tls_refusal(error: ssl.SSLError, handshaking: bool) -> bool:
    if handshaking:
        # A server that merely hangs up is down, not misconfigured.
        return not isinstance(error, (ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError))
    # TLS 1.3 refuses a client's certificate only after the client thinks that the handshake is done.
    return bool(re.search("ALERT_.*(CERTIFICATE|UNKNOWN_CA)", getattr(error, "reason", None) or ""))


def _tls_context(options: Mapping[str, Any], option: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=options.get("ca_path"))
        if options.get("client_cert"):
            context.load_cert_chain(options["client_cert"], options.get("client_key"), password="")
    except OSError as error:
        raise RecoveryError(
            f"{option}: cannot load ca_path, client_cert or client_key: {error.strerror}. "
            "They must be PEM files on the host that sends."
        ) from error
    if options.get("validate_certs") is False:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
