"""Start the parts in order, and stop them in order."""

from __future__ import annotations

import asyncio
import logging
import os
import signal
import threading
import time

from aiohttp import web

from ..plugins.module_utils._common.directory import Directory
from ..plugins.module_utils._common.errors import RecoveryError
from ..plugins.module_utils._common.locks import acquire, find_holder
from ..plugins.module_utils._hookd.state import route_names, write_marker
from .config import Config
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
        systemd.notify("STOPPING=1")
        end = time.monotonic() + config.shutdown_timeout
        stopping.set()
        for worker in workers:
            worker.wake.set()
        await runner.cleanup()
        while any(worker.is_alive() for worker in workers) and time.monotonic() < end:
            await asyncio.sleep(0.02)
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
    runner = web.ServerRunner(
        web.Server(server.handle, access_log=None, auto_decompress=False, keepalive_timeout=75),
        shutdown_timeout=min(5, config.shutdown_timeout),
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, config.host, config.port, backlog=1024).start()
    except OSError as error:
        raise RecoveryError(f"listen: cannot use {config.host}:{config.port}: {error.strerror}.") from error
    return runner


async def _feed_watchdog(systemd: Systemd) -> None:
    while True:
        systemd.notify("WATCHDOG=1")
        await asyncio.sleep(systemd.heartbeat_seconds)
