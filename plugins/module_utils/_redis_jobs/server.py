"""One connection to Redis or Valkey. Replies are text, in which a byte that is not UTF-8 is kept as an escape."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Union
from urllib.parse import urlsplit

from ansible.module_utils.basic import missing_required_lib

from .._common.errors import RecoveryError
from .._common.text import printable
from .._jobs_options import JobServer

Command = Sequence[Union[str, int, float, bytes]]
_KEYS_IN_A_SCAN = 2000
_LOGIN = "Check the user and the password, in the URL or in login_user and login_password."
_RIGHTS = "docs/redis.md lists the rights to grant. `framework` and `prefix` keep a task from other keys."
FIRST_PAGE, LARGEST_PAGE = 10, 500  # So that no call holds the server for long.
_BYTES_IN_A_PAGE = 1_000_000
# By a text that the server's error has.
_ADVICE = {
    "maxmemory": "It is full. Raise maxmemory, or free memory: a flush with `backup: false` works on a full server.",
    "read only": "It is a replica. Give the address of its primary.",
    "loading the dataset": "It is still loading its data. Run again once it has.",
    "MISCONF": "It cannot save to its disk, and so takes no writes. Mend that, and run again.",
    "good replicas": "It has too few replicas to take writes. Start them, and run again.",
    "busy running": "Another client's script holds it up. Run again once that has ended.",
    "no permissions": _RIGHTS,
    "password": _LOGIN,
    "uthenticat": _LOGIN,
    "CERTIFICATE_VERIFY_FAILED": "Give its certificate authority as ca_cert, and the host name of its certificate.",
    "cluster mode": "Redis Cluster is not supported.",
    "DB index": "Check the number of the database in the url.",
}
_RUN_AGAIN = "Nothing was lost. Check the server and the url, and run again."


def raw(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def text_of(value: bytes) -> str:
    return value.decode("utf-8", "surrogateescape")


def pairs(flat: Sequence[Any] | None) -> dict[str, Any]:
    return dict(zip(flat[::2], flat[1::2])) if flat else {}


def literal(text: str) -> str:
    """A pattern for SCAN that matches only this text."""
    return re.sub(r"([][*?\\])", r"\\\1", text)


def page_size(count: int, size: int) -> int:
    """How many values to ask for, if so many had this many bytes."""
    return max(1, min(LARGEST_PAGE, _BYTES_IN_A_PAGE * count // size)) if size else LARGEST_PAGE


class Server:
    """It never sends a command twice, so a broken connection is an error."""

    def __init__(self, options: JobServer) -> None:
        self._connection, self.address = _connection_for(options)
        import redis

        self._refusal, self._fault = redis.ResponseError, redis.RedisError
        self.database = str(self._connection.db)
        with self._explained():
            self._connection.connect()
        lines = (self.ask_if_allowed("INFO") or "").splitlines()
        self._facts = dict(line.split(":", 1) for line in lines if ":" in line)
        self._facts = self._facts or pairs(self.ask("HELLO", 2))
        self._refuse_other_modes()
        asked = time.monotonic()
        clock = self.ask_if_allowed("TIME")
        self.round_trip = time.monotonic() - asked
        self._ahead = int(clock[0]) + int(clock[1]) / 1e6 - time.time() if clock else 0.0

    def close(self) -> None:
        self._connection.disconnect()

    def now(self) -> float:
        """By the server's clock, which all hosts share."""
        return time.time() + self._ahead

    @property
    def instance(self) -> str:
        """Where the server does not say, it counts as another one for each host. `localhost` could be any."""
        return f"{self._facts.get('run_id') or secrets.token_hex(8)}/{self.database}"

    @property
    def is_replica(self) -> bool:
        return self._facts.get("role") in ("slave", "replica")

    @property
    def is_cut_off(self) -> bool:
        return self.is_replica and self._facts.get("master_link_status") != "up"

    @property
    def may_evict(self) -> bool | None:
        """Whether a key without an expiry can be evicted. None if this login cannot tell."""
        policy = self._facts.get("maxmemory_policy")
        return None if policy is None else policy.startswith("allkeys") and self._facts.get("maxmemory") != "0"

    def require_primary(self) -> None:
        if self.is_replica:
            raise RecoveryError(f"{self.address} is a replica, so nothing was changed. Give the url of its primary.")

    def ask(self, *command: str | float | bytes) -> Any:
        return self.ask_all([command])[0]

    def ask_if_allowed(self, *command: str | float) -> Any:
        """None where the login may not use the command, or the server lacks it."""
        with self._explained():
            try:
                self._connection.send_command(*command)
                return self._connection.read_response()
            except self._refusal as error:
                if re.search("no permissions|unknown", str(error), re.IGNORECASE):
                    return None
                raise

    def ask_all(self, commands: Sequence[Command]) -> list[Any]:
        """In one round trip. The reply is None for a key of another type."""
        if not commands:
            return []
        replies, refused = [], None
        with self._explained():
            self._connection.send_packed_command(self._connection.pack_commands(commands))
            for command in commands:
                try:
                    replies.append(self._connection.read_response())
                except self._refusal as error:
                    replies.append(None)
                    if command[0] == "EVAL" or not str(error).startswith("WRONGTYPE"):
                        refused = refused or error
            if refused:
                raise refused
        return replies

    def total(self, commands: Sequence[Command]) -> int:
        return sum(count or 0 for count in self.ask_all(commands))

    def scan(self, *command: str, pattern: str = "*") -> Iterator[list[str]]:
        """The pages of SCAN, or of HSCAN or SSCAN and its key."""
        cursor, count = "0", _KEYS_IN_A_SCAN if command == ("SCAN",) else FIRST_PAGE
        while True:
            cursor, page = self.ask(*command, cursor, "MATCH", pattern, "COUNT", count) or ("0", [])
            if page and command != ("SCAN",):
                count = page_size(len(page), sum(map(len, page)))
            yield page
            if cursor == "0":
                return

    def members(self, key: str) -> set[str]:
        return {member for page in self.scan("SSCAN", key) for member in page}

    def items(self, key: str) -> Iterator[list[str]]:
        """The pages of a list that grows on the left. None that stays in it is missed, but one can come twice."""
        start, count = 0, FIRST_PAGE
        while page := self.ask("LRANGE", key, start, start + count - 1):
            count = page_size(len(page), sum(map(len, page)))
            yield page
            start += len(page)

    def clients(self) -> list[dict[str, str]] | None:
        """Those of this database. None if this login may not list them."""
        listing = self.ask_if_allowed("CLIENT", "LIST")
        if listing is None:
            return None
        clients = (dict(re.findall(r"([\w-]+)=(\S*)", line)) for line in listing.splitlines())
        return [client for client in clients if client.get("db") == self.database]

    def _refuse_other_modes(self) -> None:
        modes = {self._facts.get(name) for name in ("redis_mode", "server_mode", "mode")}
        if "cluster" in modes:
            raise RecoveryError(f"{self.address} is a node of a Redis Cluster, which is not supported.")
        if "sentinel" in modes:
            raise RecoveryError(
                f"{self.address} is a Redis Sentinel, which is not supported. Give the url of the current primary, "
                "which `SENTINEL masters` shows."
            )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (self._fault, OSError) as error:
            said = re.sub(r" script: \w+, on @user_script.*", "", str(error))
            advice = next((advice for text, advice in _ADVICE.items() if text.lower() in said.lower()), _RUN_AGAIN)
            raise RecoveryError(f"Redis at {self.address}: {printable(said, 300).rstrip('.')}. {advice}") from None


def address_of(options: JobServer) -> str:
    return _connection_for(options)[1]


def _connection_for(options: JobServer) -> tuple[Any, str]:
    """Not yet connected, and its address without a secret."""
    try:
        import redis.backoff
        import redis.retry
    except ImportError:
        raise RecoveryError(missing_required_lib("redis", reason="to reach jobs on Redis")) from None

    url = re.sub("^valkey", "redis", options.url.strip())
    scheme = url.partition("://")[0]
    if scheme not in ("redis", "rediss", "unix"):
        raise RecoveryError(
            f"A url that starts with {scheme}:// is not supported, and neither are Redis Cluster and Sentinel. Give "
            "the primary as redis://, rediss:// or unix://."
        )
    files = {"ssl_ca_certs": options.ca_cert, "ssl_certfile": options.client_cert, "ssl_keyfile": options.client_key}
    if any(files.values()):
        if scheme == "unix":
            raise RecoveryError("A Unix socket is not encrypted. Leave out ca_cert, client_cert and client_key.")
        scheme, url = "rediss", url.replace("redis://", "rediss://", 1)
    given = {**files, "username": options.login_user, "password": options.login_password}
    try:
        if scheme != "unix" and not re.fullmatch(r"/?\d*/?", urlsplit(url).path):
            raise ValueError
        settings: dict[str, Any] = dict(redis.connection.parse_url(url))  # type: ignore[no-untyped-call, unused-ignore]
        if scheme == "rediss":
            settings.update({"ssl_cert_reqs": "required"} if options.ca_cert else {})
            settings.setdefault("ssl_check_hostname", settings.get("ssl_cert_reqs") != "none")
        settings.update(
            {name: value for name, value in given.items() if value},
            socket_timeout=options.timeout,
            socket_connect_timeout=options.timeout,
            retry=redis.retry.Retry(redis.backoff.NoBackoff(), 0),
            protocol=2,
            decode_responses=True,
            encoding="utf-8",
            encoding_errors="surrogateescape",
        )
        connection = settings.pop("connection_class", redis.Connection)(**settings)
    except (ValueError, TypeError, redis.RedisError):
        raise RecoveryError(
            "The url cannot be read. Give one such as redis://user@host:6379/0 or unix:///run/redis.sock?db=0, with "
            "the password in login_password."
        ) from None
    place = connection.path if scheme == "unix" else f"{connection.host}:{connection.port}"
    return connection, printable(f"{place}/{connection.db}")
