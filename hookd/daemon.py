"""Start the parts in order, and stop them in order."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import socket
import threading
import time
from dataclasses import replace

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.locks import acquire, find_holder
from ..plugins.module_utils._common.route_marker import LEDGER
from ..plugins.module_utils._hookd.state import LEDGER_PREFIX, is_refused, route_names, write_marker
from ..plugins.module_utils._ledger.info import observe_ledger
from ..plugins.module_utils._ledger.record import QUEUED
from .config import WEBHOOK, Config, Route, is_loopback
from .counting import BacklogCounter
from .intake import Intake
from .listener import Listener, bind
from .monitor import Monitor
from .precedence import Precedence, SpareTime
from .proxy import Proxy
from .server import Server
from .systemd import Systemd
from .worker import Worker

_ARRIVING_SECONDS = 30  # How long a stop waits for a request that was arriving.


async def serve(config: Config) -> bool:
    """Run until SIGTERM or SIGINT. True if all that was in flight then could finish."""
    systemd = Systemd()
    signalled, stopping = asyncio.Event(), threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    with _open_state(config.state_dir) as state:
        if not acquire(state.fd, 2):
            raise RecoveryError(
                f"{find_holder(state.fd) or 'Another hookd'} is running on {state.path}. Stop it first."
            )
        config = replace(config, routes=[_as_it_may_run(route) for route in config.routes])
        _mark_routes(state, config)
        precedence = Precedence()
        precedence.count_as_accepting()
        intakes = {route.name: Intake(route, precedence) for route in config.routes}
        workers = [Worker(route, intakes[route.name], precedence, stopping) for route in config.routes]
        proxy = Proxy(config.passthrough, config) if config.passthrough else None
        server = Server(config, intakes, Monitor(workers), proxy)
        listener = Listener(server.handle, _sockets(config, systemd), config.certificate)
        for worker in workers:
            worker.start()
        BacklogCounter(config.routes, SpareTime(precedence), stopping).start()
        logging.info("listening on %s:%d for %s", config.host, config.port, ", ".join(intakes))
        systemd.notify("READY=1")
        heartbeat = asyncio.create_task(_feed_watchdog(systemd))

        await signalled.wait()
        systemd.notify(f"STOPPING=1\nEXTEND_TIMEOUT_USEC={(config.shutdown_timeout + 15) * 1e6:.0f}")
        began = time.monotonic()
        listener.discourage_reuse()
        stopping.set()
        logging.info("stopping, as soon as the deliveries that are under way have ended")
        for worker in workers:
            worker.wake.set()
        # A send can take minutes, and hooks are accepted all that time.
        while (waited := time.monotonic() - began) < config.shutdown_timeout and (
            any(worker.is_alive() for worker in workers)
            or (waited < _ARRIVING_SECONDS and listener.has_requests_from_before(began))
        ):
            await asyncio.sleep(0.02)
        await listener.stop(min(5, config.shutdown_timeout))
        if proxy:
            await proxy.close()
        heartbeat.cancel()
        return not any(worker.is_alive() for worker in workers)


def _open_state(path: str) -> Directory:
    """Hooks can hold secrets, so a state directory that hookd makes is closed to others."""
    state = Directory.find(path)
    if state is None:
        state = Directory.make(path)
        os.fchmod(state.fd, 0o700)
    return state


def _as_it_may_run(route: Route) -> Route:
    """Making a route idempotent must not resend a request that its ledger has as uncertain or as settled."""
    if not route.idempotent:
        return route
    try:
        records = observe_ledger(os.path.join(route.directory, LEDGER), LEDGER_PREFIX).ledger.records
        if all(record.state == QUEUED or is_refused(record) for record in records.values()):
            return route
    except RecoveryError as error:
        logging.error("%s: %s", route.name, error)
    logging.warning(
        "%s: this route delivers one request at a time for now, although it has `idempotent: true`, because "
        "its ledger still has records from before. Resolve them with ledger_resolve, and restart hookd.",
        route.name,
    )
    return replace(route, idempotent=False)


def _mark_routes(state: Directory, config: Config) -> None:
    for route in config.routes:
        with Directory.make(route.directory) as directory:
            write_marker(
                directory,
                holds_webhooks=route.mode == WEBHOOK,
                configured=True,
                idempotent=route.idempotent,
                journal=route.journal,
                files=route.files,
                ignore_files=route.ignore_files,
                mode=route.mode,
                stalled_after=route.stalled_after,
            )
        os.close(Directory.make(route.journals[0]).fd)
    for name in set(route_names(state)) - {route.name for route in config.routes}:
        logging.warning("%s is not configured any more, so nothing in %s/%s is delivered", name, state.path, name)
        with Directory.make(os.path.join(state.path, name)) as directory:
            write_marker(directory, configured=False, journal=None)


def _sockets(config: Config, systemd: Systemd) -> list[socket.socket]:
    for passed in systemd.sockets:
        reaches_out = passed.family != socket.AF_UNIX and not is_loopback(passed.getsockname()[0])
        if reaches_out and is_loopback(config.host):  # Whether a token is required was decided by `listen`.
            raise RecoveryError(
                f"listen is a loopback address, but systemd's socket listens on {passed.getsockname()[0]}. Give both "
                "the same address."
            )
    return systemd.sockets or bind(config.host, config.port)


async def _feed_watchdog(systemd: Systemd) -> None:
    while True:
        systemd.notify("WATCHDOG=1")
        await asyncio.sleep(systemd.heartbeat_seconds)
