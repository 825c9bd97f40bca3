"""The options of the PGMQ modules: the engine's, and those that only PGMQ has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._common.module import raw_params
from .._common.typed_options import Options, names, option, run_typed_module
from .._postgres.connection import Database, connect
from .._postgres.options import NEVER_BLANK, connection_options
from .._queues.options import (
    DepthOptions,
    ExportOptions,
    FilterOptions,
    FlushOptions,
    InfoOptions,
    PaceOptions,
    PlanOptions,
    QueueOptions,
    ReplayOptions,
    RestoreOptions,
)

ARCHIVE, QUEUE = "archive", "queue"
ERROR_HEADER = "headers.error"


def _login(name: str) -> Any:
    spec = connection_options()[name]
    return option(spec.pop("type"), never_blank=name in NEVER_BLANK, **spec)


class Server(Options):
    dsn: str | None = _login("dsn")
    login_host: str | None = _login("login_host")
    login_port: int | None = _login("login_port")
    login_user: str | None = _login("login_user")
    login_password: str | None = _login("login_password")
    login_db: str | None = _login("login_db")
    login_unix_socket: str | None = _login("login_unix_socket")
    ssl_mode: str | None = _login("ssl_mode")
    ca_cert: str | None = _login("ca_cert")
    ssl_cert: str | None = _login("ssl_cert")
    ssl_key: str | None = _login("ssl_key")
    connect_params: dict[str, object] | None = _login("connect_params")
    session_role: str | None = _login("session_role")
    lock_timeout: float = option("float", 5)

    def connect(self) -> Database:
        return connect(vars(self), self.lock_timeout)


class RowFilters(FilterOptions):
    status: list[str] | None = names()
    msg_ids: list[int] | None = option("list", elements="int", never_blank=True)
    archived_after: object = option("raw", never_blank=True)
    archived_before: object = option("raw", never_blank=True)
    enqueued_after: object = option("raw", never_blank=True)
    enqueued_before: object = option("raw", never_blank=True)
    min_reads: int | None = option("int", least=0, never_blank=True)
    error_path: str = option("str", ERROR_HEADER, never_blank=True)


class Selecting(Server, QueueOptions, RowFilters):
    related_queues: list[str] | None = names()
    per: str = option("str", "job", choices=["job", "row"])
    assume_status: bool = option("bool", False)
    only_failures: bool = option("bool", False, never_blank=True)


class Taking(Selecting):
    source: str = option("str", ARCHIVE, choices=[ARCHIVE, QUEUE], never_blank=True)
    include_in_flight: bool = option("bool", False)
    include_side_effects: bool = option("bool", False)
    keep_order: bool = option("bool", True)


class Planning(Taking, PlanOptions):
    delay: float = option("float", 0, least=0)
    include_successes: bool = option("bool", False)
    find_wrapper: bool = option("bool", False)


class LargeBatches(Options):
    batch_size: int = option("int", 10000, least=1)


class PgmqReplay(LargeBatches, Planning, ReplayOptions):
    receipt: bool = option("bool", False)


class PgmqFlush(LargeBatches, Selecting, FlushOptions):
    keep_in_flight: bool = option("bool", False, never_blank=True)


class PgmqRestore(LargeBatches, Server, RowFilters, RestoreOptions):
    include_replayed: bool = option("bool", False)
    include_in_flight: bool = option("bool", False)
    allow_expiry: bool = option("bool", False)


class PgmqExport(Taking, ExportOptions):
    pass


class PgmqInfo(Planning, InfoOptions):
    samples: int = option("int", 3, least=0, most=100)
    stalled_after: object = option("raw", "15m", never_blank=True)
    reread_threshold: int = option("int", 3, least=1)
    runs: int = option("int", 10, least=0)


class PgmqImport(Server, PaceOptions, DepthOptions):
    src: str = option("path", required=True, never_blank=True)
    run_id: str = option("str", required=True, never_blank=True)
    queue: str | None = option("str", never_blank=True)
    originals: str | None = option("str", choices=["keep", "replace"], never_blank=True)
    related_queues: list[str] | None = names()
    include_successes: bool = option("bool", False)
    keep_order: bool = option("bool", True)
    delay: float = option("float", 0, least=0)
    reset_retries: bool = option("bool", True)
    refresh_timestamp: bool = option("bool", False)
    batch_size: int = option("int", 2000, least=1)


class PgmqRepair(Server):
    queues: list[str] | None = names(aliases=["queue"])
    all_queues: bool = option("bool", False)
    kinds: list[str] | None = names(choices=["unlisted", "sequence_behind", "default_partition", "bloat"])
    max_pause: float = option("float", 2)
    allow_expiry: bool = option("bool", False)
    deadline: float | None = option("float")


def run_pgmq_module(operation: Callable[[Any, bool], dict[str, Any]], options: type[Server]) -> None:
    run_typed_module(operation, options, {"connect_params": connection_options(raw_params())["connect_params"]})
