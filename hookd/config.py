"""hookd's configuration."""

from __future__ import annotations

import ipaddress
import os
import re
from dataclasses import dataclass
from typing import Any

from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.route_marker import JOURNAL
from ..plugins.module_utils._delivery.building import build_receiver, with_environment
from ..plugins.module_utils._delivery.exchange import Endpoint
from ..plugins.module_utils._delivery.options import receiver_options
from ..plugins.module_utils._delivery.receiver import Receiver
from ..plugins.module_utils._hookd.progress import STALLED_AFTER
from ..plugins.module_utils._hookd.state import ROUTE_NAME
from ..plugins.module_utils._journal.selecting.selection import FILE_OPTIONS, Selection
from ..plugins.module_utils._journal.sending.sender import MOST_CONCURRENCY
from .reply import REPLY_OPTIONS, Reply, parse_reply
from .schema import checked
from .tls import Certificate
from .verify import VERIFY_OPTIONS, build_scheme
from .verify.scheme import Scheme

OWN_PATHS = "/_hookd/"
JSON, WEBHOOK = "json", "webhook"
BLOCK, QUARANTINE = "block", "quarantine"
# Escaping can double a JSON body, and its line must stay below the journal's limit.
_MOST_JSON_BYTES = 2_000_000
_MOST_WEBHOOK_BYTES = 25 << 20
_OPTIONS: dict[str, dict[str, Any]] = {
    "listen": {"type": "str", "default": "127.0.0.1:8086"},
    "state_dir": {"type": "path", "default": "/var/lib/hookd"},
    "token": {"type": "str", "no_log": True},
    "metrics_token": {"type": "str", "no_log": True},
    "passthrough": {"type": "str"},
    "tls_cert": {"type": "path"},
    "tls_key": {"type": "path"},
    "max_body_bytes": {"type": "int", "most": _MOST_JSON_BYTES},
    "shutdown_timeout": {"type": "float"},
    "routes": {"type": "dict", "required": True},
}
_ROUTE_OPTIONS: dict[str, dict[str, Any]] = {
    "path": {"type": "str"},
    "mode": {"type": "str", "choices": [JSON, WEBHOOK], "default": JSON},
    "idempotent": {"type": "bool", "default": False},
    "receiver": {"type": "dict", "required": True, "options": receiver_options()},
    "rate": {"type": "float"},
    "concurrency": {"type": "int", "most": MOST_CONCURRENCY},
    "max_bytes": {"type": "int", "default": 1 << 30},
    "backoff_max": {"type": "float", "default": 60},
    "dedupe_by": {"type": "list"},
    "journal": {"type": "path"},
    "files": {"type": "texts"},
    "ignore_files": {"type": "texts"},
    "include_project_mines": {"type": "bool", "default": False},
    "reply": {"type": "dict", "options": REPLY_OPTIONS},
    "verify": {"type": "dict", "options": VERIFY_OPTIONS, "no_log": True},
    "resign": {"type": "bool"},
    "dedupe_for": {"type": "span"},
    "dedupe_header": {"type": "str"},
    "dedupe_max_ids": {"type": "int", "default": 100_000},
    "max_body_bytes": {"type": "int", "most": _MOST_WEBHOOK_BYTES},
    "on_rejected": {"type": "str", "choices": [BLOCK, QUARANTINE]},
    "set_aside_after": {"type": "span"},
    "stalled_after": {"type": "span", "default": STALLED_AFTER},
}
_DEFAULTS_BY_MODE: dict[str, dict[str, Any]] = {
    JSON: {"max_body_bytes": 1 << 20, "dedupe_for": 0, "on_rejected": BLOCK, "set_aside_after": 0},
    WEBHOOK: {
        "max_body_bytes": _MOST_WEBHOOK_BYTES,
        "dedupe_for": 86400,
        "on_rejected": QUARANTINE,
        "set_aside_after": 900,
    },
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
    files: list[str] | None
    ignore_files: list[str] | None
    include_project_mines: bool
    reply: Reply
    mode: str
    verify: Scheme | None
    resign: bool
    dedupe_for: float  # Seconds, as the other spans. 0 turns each off.
    dedupe_header: str | None
    dedupe_max_ids: int
    max_body_bytes: int
    on_rejected: str  # For when the route runs in order. An idempotent one always quarantines.
    set_aside_after: float
    stalled_after: float

    @property
    def journals(self) -> list[str]:
        """Its own, then the one that it drains for another program."""
        return [os.path.join(self.directory, JOURNAL), *filter(None, [self.journal])]

    def selection(self, journal: str) -> Selection:
        """Only what hookd itself has stored may choose a method and headers, so another's journal sends no webhook."""
        if journal != self.journal:
            return Selection()
        return Selection({name: getattr(self, name) for name in (*FILE_OPTIONS, "include_project_mines")})


@dataclass(frozen=True)
class Config:
    host: str
    port: int
    state_dir: str
    token: str | None
    metrics_token: str | None
    passthrough: str | None
    certificate: Certificate | None
    shutdown_timeout: float
    routes: list[Route]

    @property
    def may_be_public(self) -> bool:
        """Webhooks come from outside, even if a proxy passes them on to a loopback address."""
        return not is_loopback(self.host) or any(route.mode == WEBHOOK for route in self.routes)


def parse_config(document: object) -> Config:
    options = checked(document, _OPTIONS)
    most_bytes = options.pop("max_body_bytes")
    routes = [_route(name, given, options["state_dir"], most_bytes) for name, given in options.pop("routes").items()]
    if not routes:
        raise RecoveryError("routes is empty. Give at least one.")
    for key in ("path", "journal"):
        taken: dict[str, str] = {}
        for route in routes:
            value = getattr(route, key)
            if value and taken.setdefault(value, route.name) != route.name:
                raise RecoveryError(f"routes.{route.name}.{key} is already used by the route {taken[value]}.")
    if options["passthrough"] is not None:
        Endpoint(options["passthrough"], {}, "passthrough")
        options["passthrough"] = options["passthrough"].strip().rstrip("/")
    for key in ("token", "metrics_token"):
        if options[key] is not None:
            options[key] = options[key].strip()
            if not re.fullmatch(r"[ -~]+", options[key]):
                raise RecoveryError(f"{key} must be one line of ASCII. Leave the key out for no token.")
    # By default, long enough for any send.
    options["shutdown_timeout"] = options["shutdown_timeout"] or max(route.receiver.timeout for route in routes) + 5
    host, port = _address(options.pop("listen"))
    cert, key = options.pop("tls_cert"), options.pop("tls_key")
    if key and not cert:
        raise RecoveryError("tls_key needs tls_cert.")
    config = Config(host, port, certificate=Certificate(cert, key) if cert else None, routes=routes, **options)
    _require_token(config)
    return config


def _address(listen: str) -> tuple[str, int]:
    found = re.fullmatch(
        r"(?:\[([0-9a-fA-F:.]+)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*)):([0-9]{1,5})", listen.strip(), re.ASCII
    )
    if not found or not 0 < int(found[3]) < 65536:
        raise RecoveryError('listen must be a host and a port, such as 127.0.0.1:8086 or "[::1]:8086".')
    return found[1] or found[2], int(found[3])


def _route(name: object, given: object, state_dir: str, most_bytes: int | None) -> Route:
    where = f"routes.{name}."
    if not isinstance(name, str) or not ROUTE_NAME.fullmatch(name):
        raise RecoveryError(
            f"routes.{name}: a name is up to 64 letters, digits, `_`, `.` or `-`. If YAML would read it as a "
            "number or as true or false, put it in quotes."
        )
    options = checked(given, _ROUTE_OPTIONS, where)
    path = options["path"] = options["path"] or f"/{name}"
    if not re.fullmatch(r"/[^\s?#]*", path) or f"{path}/".startswith(OWN_PATHS):
        raise RecoveryError(f"{where}path must start with /, have no spaces, ? or #, and not be under {OWN_PATHS}.")
    if not options["idempotent"]:
        for key in ("concurrency", "dedupe_by", "journal"):
            if options[key] not in (None, 1, []):
                raise RecoveryError(f"{where}{key} can repeat or merge requests, so it needs `idempotent: true`.")
    _refuse_contradictions(options, where)
    options["max_body_bytes"] = options["max_body_bytes"] or most_bytes
    options.update({key: value for key, value in _DEFAULTS_BY_MODE[options["mode"]].items() if options[key] is None})
    scheme = options["verify"] = options["verify"] and build_scheme(options["verify"], f"{where}verify")
    if options["resign"] and not (scheme and scheme.signs_time):
        raise RecoveryError(
            f"{where}resign works only if `verify` has a scheme that signs a time, which stripe, slack and standard do."
        )
    options["resign"] = bool(scheme and scheme.signs_time and options["resign"] is not False)
    # The palace daemon's own hook takes any status but 200 for a failure, and would send its request again.
    status = 200 if options["mode"] == WEBHOOK or options["receiver"]["type"] == "palace" else 202
    options["reply"] = parse_reply(options["reply"], status, f"{where}reply", scheme.reply_body if scheme else None)
    if options["journal"] and f"{options['journal']}/".startswith(f"{state_dir}/"):
        raise RecoveryError(f"{where}journal is for another program's journal, and cannot be inside state_dir.")
    receiver = with_environment(options.pop("receiver"))
    if receiver["type"] == "palace" and path == "/silent-save":
        receiver.setdefault("endpoint", path)
    options["concurrency"] = options["concurrency"] or 1
    try:
        built = build_receiver(receiver)
    except RecoveryError as error:
        raise RecoveryError(f"{where}{'' if str(error).startswith('receiver') else 'receiver: '}{error}") from error
    route = Route(name, os.path.join(state_dir, name), receiver=built, receiver_options=receiver, **options)
    try:
        route.selection(route.journals[-1])
    except RecoveryError as error:
        raise RecoveryError(f"{where}{error}") from error
    return route


def _refuse_contradictions(options: dict[str, Any], where: str) -> None:
    webhook, idempotent = options["mode"] == WEBHOOK, options["idempotent"]
    for key, wrong, reason in (
        ("verify", not webhook, "needs `mode: webhook`"),
        ("dedupe_by", webhook, "compares fields of JSON requests. A webhook route has dedupe_for"),
        (
            "include_project_mines",
            not options["journal"],
            "applies only to the entries of a `journal`, and this route has none",
        ),
        *((key, not options["journal"], "chooses among the files of a `journal`") for key in FILE_OPTIONS),
        ("journal", webhook, "holds JSON requests, so it needs `mode: json`"),
        ("receiver", webhook and options["receiver"]["type"] == "palace", "cannot be a palace with `mode: webhook`"),
        (
            "max_body_bytes",
            not webhook and (options["max_body_bytes"] or 0) > _MOST_JSON_BYTES,
            f"must be at most {_MOST_JSON_BYTES}, unless the route has `mode: webhook`",
        ),
        (
            "on_rejected",
            idempotent and options["on_rejected"] == BLOCK,
            "cannot be block: an idempotent route keeps no order",
        ),
        ("set_aside_after", not idempotent, "needs `idempotent: true`. Other routes block, so as to keep their order"),
        (
            "dedupe_header",
            not (webhook if options["dedupe_for"] is None else options["dedupe_for"]),
            "needs dedupe_for",
        ),
    ):
        if options[key] and wrong:
            raise RecoveryError(f"{where}{key} {reason}.")


def _require_token(config: Config) -> None:
    if config.token:
        return
    unverified = [route for route in config.routes if not route.verify]
    if not is_loopback(config.host) and (unverified or config.passthrough):
        unguarded = f"routes.{unverified[0].name} has no verify" if unverified else "there is a passthrough"
        raise RecoveryError(f"token is required, because listen is not a loopback address and {unguarded}.")
    for route in unverified:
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


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
