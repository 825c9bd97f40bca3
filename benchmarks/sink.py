"""A server that answers 202 and stores nothing: hookd's baseline, and a receiver that takes a set time."""

from __future__ import annotations

import asyncio
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

from tests.support.waiting import free_port, wait_for


@contextmanager
def sink(seconds: float = 0) -> Iterator[str]:
    """Runs it as a process of its own, and yields its URL."""
    port = free_port()

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-m", "benchmarks.sink", str(port), str(seconds)]) as server:
        try:
            wait_for(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


async def _serve(port: int, seconds: float) -> None:
    async def answer(request: web.BaseRequest) -> web.Response:
        await request.read()
        if seconds:
            await asyncio.sleep(seconds)
        return web.Response(status=202, body=b'{"queued": true}', content_type="application/json")

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_serve(int(sys.argv[1]), float(sys.argv[2])))
