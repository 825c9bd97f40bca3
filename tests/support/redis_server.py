"""A Redis server of a test's own. REDIS_SERVER names another program, such as Valkey's."""

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import redis

from tests.support.waiting import free_port, wait_for

PROGRAM = os.environ.get("REDIS_SERVER", "redis-server")


class RedisServer:
    def __init__(self, *settings, sentinel=False):
        self._scratch = tempfile.TemporaryDirectory()
        self.home, self.port = Path(self._scratch.name), free_port()
        self.url, self.socket = f"redis://127.0.0.1:{self.port}/0", self.home / "socket"
        self.client = redis.Redis(host="127.0.0.1", port=self.port, protocol=2, retry=None)
        lines = [f"port {self.port}", "bind 127.0.0.1", f"dir {self.home}", f"unixsocket {self.socket}"]
        (self.home / "conf").write_text("\n".join([*lines, *([] if sentinel else ['save ""']), *settings, ""]))
        self._command = [PROGRAM, self.home / "conf", *(["--sentinel"] if sentinel else [])]

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        self.kill()
        self._scratch.cleanup()

    def start(self, until_loaded=True):
        def answers():
            assert self.process.poll() is None, (self.home / "log").read_text()
            with suppress(redis.ConnectionError):
                try:
                    return self.client.ping()
                except redis.BusyLoadingError:
                    return not until_loaded

        with (self.home / "log").open("w") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        wait_for(answers)
        return self

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def reset(self):
        self.client.config_set("maxmemory", 0, "maxmemory-policy", "noeviction")
        self.client.flushall()

    def contents(self, own=False):
        """Every key with its value. `own` adds those of the collection."""
        client = self.client
        readers = {
            b"string": client.get,
            b"hash": client.hgetall,
            b"set": client.smembers,
            b"list": lambda key: client.lrange(key, 0, -1),
            b"zset": lambda key: client.zrange(key, 0, -1, withscores=True),
            b"stream": lambda key: [fields for entry, fields in client.xrange(key)],
        }
        keys = (key for key in client.scan_iter() if own or not key.startswith(b"outage.recovery:"))
        return {key.decode(): readers[client.type(key)](key) for key in keys}
