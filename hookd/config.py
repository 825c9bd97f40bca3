"""hookd's configuration."""

from __future__ import annotations

import ipaddress
import os
import re
from dataclasses import dataclass
from typing import Any

from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.route_marker import JOURNAL
from ..plugins.module_utils._delivery.exchange import Endpoint
from ..plugins.module_utils._delivery.options import build_receiver, receiver_options, with_environment
from ..plugins.module_utils._delivery.receiver import Receiver
from ..plugins.module_utils._hookd.state import ROUTE_NAME
from ..plugins.module_utils._journal.sender import MOST_CONCURRENCY
from .reply import REPLY_OPTIONS, Reply, parse_reply
from .schema import checked

OWN_PATHS = "/_hookd/"
_OPTIONS: dict[str, dict[str, Any]] = {
    "listen": {"type": "str", "default": "127.0.0.1:8086"},
    "state_dir": {"type": "path", "default": "/var/lib/hookd"},
    "token": {"type": "str", "no_log": True},
    "passthrough": {"type": "str"},
    # Escaping can double a body, and its line must stay below the journal's limit.
    "max_body_bytes": {"type": "int", "default": 1 << 20, "most": 2_000_000},
    "shutdown_timeout": {"type": "float"},
    "routes": {"type": "dict", "required": True},
}
_ROUTE_OPTIONS: dict[str, dict[str, Any]] = {
    "path": {"type": "str"},
    "idempotent": {"type": "bool", "default": False},
    "receiver": {"type": "dict", "required": True, "options": receiver_options()},
    "rate": {"type": "float"},
    "concurrency": {"type": "int", "most": MOST_CONCURRENCY},
    "max_bytes": {"type": "int", "default": 1 << 30},
    "backoff_max": {"type": "float", "default": 60},
    "dedupe_by": {"type": "list"},
    "journal": {"type": "path"},
    "reply": {"type": "dict", "options": REPLY_OPTIONS},
}
_CREDENTIALS = ("api_key", "secret_url", "secret_headers", "client_cert", "login_password", "ssl_cert")


@dataclass(frozen=True)
class Route:
    name: str
    directory: str
    path: str
    idempotent: bool
    receiver: Receiver
    receiver_options: dict[str, Any]
    rate: float | None
    concurrency: int
    max_bytes: int
    backoff_max: float
    dedupe_by: list[str] | None
    journal: str | None
    reply: Reply

    @property
    def journals(self) -> list[str]:
        """Its own, then the one that it drains for another program."""
        return [os.path.join(self.directory, JOURNAL), *filter(None, [self.journal])]


@dataclass(frozen=True)
class Config:
    host: str
    port: int
    state_dir: str
    token: str | None
    passthrough: str | None
    max_body_bytes: int
    shutdown_timeout: float
    routes: list[Route]


def parse_config(document: object) -> Config:
    options = checked(document, _OPTIONS)
    routes = [_route(name, given, options["state_dir"]) for name, given in options.pop("routes").items()]
    if not routes:
        raise RecoveryError("routes is empty. Give at least one.")
    for key in ("path", "journal"):
        taken: dict[str, str] = {}
        for route in routes:
            value = getattr(route, key)
            if value and taken.setdefault(value, route.name) != route.name:
                raise RecoveryError(f"routes.{route.name}.{key} is also that of the route {taken[value]}.")
    if options["passthrough"] is not None:
        Endpoint(options["passthrough"], {}, "passthrough")
        options["passthrough"] = options["passthrough"].strip().rstrip("/")
    if options["token"] is not None:
        options["token"] = options["token"].strip()
        if not re.fullmatch(r"[ -~]+", options["token"]):
            raise RecoveryError("token must be one line of ASCII. Leave the key out for no token.")
    # By default, long enough for any send.
    options["shutdown_timeout"] = options["shutdown_timeout"] or max(route.receiver.timeout for route in routes) + 5
    host, port = _address(options.pop("listen"))
    config = Config(host, port, routes=routes, **options)
    _require_token(config)
    return config


def _address(listen: str) -> tuple[str, int]:
    found = re.fullmatch(
        r"(?:\[([0-9a-fA-F:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*)):([0-9]{1,5})", listen.strip(), re.ASCII
    )
    if not found or not 0 < int(found[3]) < 65536:
        raise RecoveryError('listen must be a host and a port, such as 127.0.0.1:8086 or "[::1]:8086".')
    return found[1] or found[2], int(found[3])


def _route(name: object, given: object, state_dir: str) -> Route:
    where = f"routes.{name}."
    if not isinstance(name, str) or not ROUTE_NAME.fullmatch(name):
        raise RecoveryError(f"routes.{name}: a name is up to 64 letters, digits, `_`, `.` or `-`. Quote yes and no.")
    options = checked(given, _ROUTE_OPTIONS, where)
    path = options["path"] = options["path"] or f"/{name}"
    if not re.fullmatch(r"/[^\s?#]*", path) or f"{path}/".startswith(OWN_PATHS):
        raise RecoveryError(f"{where}path must start with /, have no spaces, ? or #, and not be under {OWN_PATHS}.")
    if not options["idempotent"]:
        for key in ("concurrency", "dedupe_by", "journal"):
            if options[key] not in (None, 1, []):
                raise RecoveryError(f"{where}{key} can repeat or merge requests, so it needs `idempotent: true`.")
    if options["journal"] and f"{options['journal']}/".startswith(f"{state_dir}/"):
        raise RecoveryError(f"{where}journal is for another program's journal, and cannot be inside state_dir.")
    receiver = with_environment(options.pop("receiver"))
    if receiver["type"] == "palace" and path == "/silent-save":
        receiver.setdefault("endpoint", path)
    options["reply"] = parse_reply(options["reply"], 202, f"{where}reply")
    options["concurrency"] = options["concurrency"] or 1
    try:
        built = build_receiver(receiver)
    except RecoveryError as error:
        raise RecoveryError(f"{where}{'' if str(error).startswith('receiver') else 'receiver: '}{error}") from error
    return Route(name, os.path.join(state_dir, name), receiver=built, receiver_options=receiver, **options)


def _require_token(config: Config) -> None:
    if config.token:
        return
    if not _is_loopback(config.host):
        raise RecoveryError("token is required, because listen is not a loopback address.")
    for route in config.routes:
        options = route.receiver_options
        in_clear = " ".join([*map(str, options.get("headers", ())), *map(str, options.get("connect_params", ()))])
        if (
            any(options.get(key) for key in _CREDENTIALS)
            or re.search("auth|key|token|secret|pass|cookie", in_clear, re.IGNORECASE)
            or re.search(r"password\s*=|://[^/@]*:[^/@]*@", options.get("dsn", ""))
        ):
            raise RecoveryError(
                f"token is required, because routes.{route.name}.receiver holds credentials "
                "that any local user could otherwise send with."
            )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
