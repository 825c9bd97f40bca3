"""Start the parts in order, and stop them in order."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import threading
import time
from dataclasses import replace

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.locks import acquire, find_holder
from ..plugins.module_utils._common.route_marker import LEDGER
from ..plugins.module_utils._hookd.state import LEDGER_PREFIX, route_names, write_marker
from ..plugins.module_utils._ledger.info import observe_ledger
from ..plugins.module_utils._ledger.record import QUEUED
from .config import Config, Route
from .intake import Intake
from .monitor import Monitor
from .proxy import Proxy
from .server import Server
from .systemd import Systemd
from .worker import Worker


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
        workers = [Worker(route, stopping) for route in config.routes]
        intakes = {worker.route.name: Intake(worker.route, worker.wake.set) for worker in workers}
        proxy = Proxy(config.passthrough, config) if config.passthrough else None
        runner = await _listen(config, Server(config, intakes, Monitor(workers), proxy))
        for worker in workers:
            worker.start()
        logging.info("listening on %s:%d for %s", config.host, config.port, ", ".join(intakes))
        systemd.notify("READY=1")
        heartbeat = asyncio.create_task(_feed_watchdog(systemd))

        await signalled.wait()
        systemd.notify(f"STOPPING=1\nEXTEND_TIMEOUT_USEC={(config.shutdown_timeout + 15) * 1e6:.0f}")
        end = time.monotonic() + config.shutdown_timeout
        stopping.set()
        logging.info("stopping, once what is in flight has ended")
        for worker in workers:
            worker.wake.set()
        # A send can take minutes, and hooks are accepted all that time.
        while any(worker.is_alive() for worker in workers) and time.monotonic() < end:
            await asyncio.sleep(0.02)
        await runner.cleanup()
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
        counts = observe_ledger(os.path.join(route.directory, LEDGER), LEDGER_PREFIX).ledger.counts()
        if counts[QUEUED] == sum(counts.values()):
            return route
    except RecoveryError as error:
        logging.error("%s: %s", route.name, error)
    logging.warning(
        "%s: its ledger has records, so it runs as a route that is not idempotent. Settle them and restart.", route.name
    )
    return replace(route, idempotent=False)


def _mark_routes(state: Directory, config: Config) -> None:
    for route in config.routes:
        with Directory.make(route.directory) as directory:
            write_marker(directory, configured=True, idempotent=route.idempotent, journal=route.journal)
        os.close(Directory.make(route.journals[0]).fd)
    for name in set(route_names(state)) - {route.name for route in config.routes}:
        logging.warning("%s is not configured any more, so nothing in %s/%s is delivered", name, state.path, name)
        with Directory.make(os.path.join(state.path, name)) as directory:
            write_marker(directory, configured=False, journal=None)


async def _listen(config: Config, server: Server) -> web.BaseRunner:
    logging.getLogger("aiohttp.server").addFilter(_without_request_text)
    runner = web.ServerRunner(
        web.Server(
            server.handle, access_log=None, auto_decompress=False, keepalive_timeout=75, handler_cancellation=True
        ),
        shutdown_timeout=min(5, config.shutdown_timeout),
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, config.host, config.port, backlog=1024).start()
    except OSError as error:
        raise RecoveryError(f"listen: cannot use {config.host}:{config.port}: {error.strerror}.") from error
    return runner


def _without_request_text(record: logging.LogRecord) -> bool:
    """aiohttp's error for a malformed request quotes the line, which can be the one with the token."""
    if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError):
        record.msg, record.args, record.exc_info = "refused a malformed request", (), None
    return True


async def _feed_watchdog(systemd: Systemd) -> None:
    while True:
        systemd.notify("WATCHDOG=1")
        await asyncio.sleep(systemd.heartbeat_seconds)
