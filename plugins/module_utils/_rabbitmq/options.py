"""The options of the RabbitMQ modules. The controller reads them too, so this imports no AMQP library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import env_fallback

from .._common.module import raw_params
from .._common.typed_options import Options, option, run_typed_module
from .._queues.options import ExportOptions, FlushOptions, InfoOptions, ReplayOptions, RestoreOptions


class Server(Options):
    url: str | None = option("str", no_log=True, fallback=(env_fallback, ["RABBITMQ_URL"]))
    login_host: str | None = option("str")
    login_port: int | None = option("int")
    login_user: str | None = option("str")
    login_password: str | None = option("str", no_log=True)
    login_protocol: str | None = option("str", choices=["amqp", "amqps"])
    vhost: str | None = option("str")
    ca_cert: str | None = option("path", aliases=["cacert", "cafile"])
    client_cert: str | None = option("path", aliases=["cert", "certfile"])
    client_key: str | None = option("path", aliases=["key", "keyfile"], no_log=False)
    management_url: str | None = option("str")
    result_backend: str | None = option("str", no_log=True)
    timeout: float = option("float", 60, least=1)
    heartbeat: int = option("int", 60, least=1, most=65535)


class Moving(Server):
    use_last_delivery: bool = option("bool", False)


class RabbitmqReplay(Moving, ReplayOptions):
    backup: bool = option("bool", True)
    keep_for: object = option("raw", "7d")
    canary_settle: float = option("float", 10, least=0)


class RabbitmqFlush(Moving, FlushOptions):
    pass


class RabbitmqRestore(Moving, RestoreOptions):
    pass


class RabbitmqExport(Server, ExportOptions):
    pass


class RabbitmqInfo(Server, InfoOptions):
    scan_limit: int = option("int", 10000, least=0)
    stalled_after: object = option("raw")


def run_rabbitmq_module(operation: Callable[[Any, bool], dict[str, Any]], options: type[Server]) -> None:
    has_login = "@" in str(raw_params().get("management_url"))
    run_typed_module(operation, options, {"management_url": {"type": "str", "no_log": has_login}})
