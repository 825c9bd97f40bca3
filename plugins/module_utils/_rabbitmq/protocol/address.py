"""Where the broker is and who logs in, from a URL and the `login_*` options."""

from __future__ import annotations

import ssl
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from ..._common.errors import RecoveryError
from ..options import Server


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    vhost: str
    tls: bool
    user: str
    password: str = field(repr=False)

    @classmethod
    def of(cls, server: Server) -> Address:
        """An option wins over the same part of the URL."""
        if not server.url and not server.login_host:
            raise RecoveryError("No broker is named. Give url or login_host, or set RABBITMQ_URL.")
        url = split_url(server.url, "url", ("amqp", "amqps")) if server.url else urlsplit("")
        tls = (server.login_protocol or url.scheme) == "amqps"
        if not tls and (server.ca_cert or server.client_cert):
            raise RecoveryError("A certificate is given, but TLS is off. Use amqps:// or `login_protocol: amqps`.")
        return cls(
            host=server.login_host or url.hostname or "",
            port=server.login_port or url.port or (5671 if tls else 5672),
            vhost=server.vhost or unquote(url.path[1:]) or "/",
            tls=tls,
            user=server.login_user or unquote(url.username or "guest"),
            password=server.login_password or unquote(url.password or "guest"),
        )

    @property
    def endpoint(self) -> str:
        return f"{self._host_in_url}:{self.port}"

    @property
    def usual_management_url(self) -> str | None:
        """Where the management API is if the broker has its standard ports."""
        if self.port not in (5671, 5672):
            return None
        return f"https://{self._host_in_url}:15671" if self.tls else f"http://{self._host_in_url}:15672"

    @property
    def _host_in_url(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    def __str__(self) -> str:
        return f"{self.endpoint}, virtual host {self.vhost!r}"


def split_url(text: str, option: str, schemes: tuple[str, str]) -> SplitResult:
    """No error repeats the URL, which may hold a password."""
    try:
        url = urlsplit(text.strip())
        plain = url.scheme in schemes and url.hostname and url.port != 0
    except ValueError:
        plain = False
    if not plain or url.query or url.fragment or "@" in url.path:
        raise RecoveryError(
            f"{option} is not of the form {schemes[0]}://user:password@host:port/path, or {schemes[1]}://... "
            "It takes no query. In a password, write / as %2F, ? as %3F and # as %23."
        )
    return url


def tls_context(server: Server) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=server.ca_cert)
        if server.client_cert:
            context.load_cert_chain(server.client_cert, server.client_key, password="")
    except OSError as error:
        given = {"ca_cert": server.ca_cert, "client_cert": server.client_cert, "client_key": server.client_key}
        files = ", ".join(f"{name} {path}" for name, path in given.items() if path)
        raise RecoveryError(f"Cannot load {files}: {error}. Give readable PEM files without a passphrase.") from None
    return context
