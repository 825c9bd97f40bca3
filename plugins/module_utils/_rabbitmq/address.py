"""Where the broker is and who logs in, from a URL and the `login_*` options."""

from __future__ import annotations

import ssl
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from .._common.errors import RecoveryError
from .options import Params


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    vhost: str
    tls: bool
    user: str
    password: str = field(repr=False)

    @classmethod
    def of(cls, params: Params) -> Address:
        """An option wins over the same part of the URL."""
        if not params["url"] and not params["login_host"]:
            raise RecoveryError("No broker is named. Give url or login_host, or set RABBITMQ_URL.")
        url = split_url(params["url"], "url", ("amqp", "amqps")) if params["url"] else urlsplit("")
        tls = (params["login_protocol"] or url.scheme) == "amqps"
        if not tls and (params["ca_cert"] or params["client_cert"]) and not params["management_url"]:
            raise RecoveryError("A certificate is given, but TLS is off. Use amqps:// or `login_protocol: amqps`.")
        return cls(
            host=params["login_host"] or url.hostname or "",
            port=params["login_port"] or url.port or (5671 if tls else 5672),
            vhost=params["vhost"] or unquote(url.path[1:]) or "/",
            tls=tls,
            user=params["login_user"] or unquote(url.username or "guest"),
            password=params["login_password"] or unquote(url.password or "guest"),
        )

    @property
    def endpoint(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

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


def tls_context(params: Params) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=params["ca_cert"])
        if params["client_cert"]:
            context.load_cert_chain(params["client_cert"], params["client_key"], password="")
    except OSError as error:
        files = ", ".join(f"{name} {params[name]}" for name in ("ca_cert", "client_cert", "client_key") if params[name])
        raise RecoveryError(f"Cannot load {files}: {error}. Give readable PEM files without a passphrase.") from None
    return context
