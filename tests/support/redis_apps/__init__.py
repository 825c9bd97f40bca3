"""Small applications on the real frameworks. REDIS_JOBS names another installation of them.

Each has the queue `work` and the commands `enqueue COUNT`, `work` and `retry`. While the key `test:broken` exists,
a job fails, with one error for even numbers and another for odd ones. While `test:slow` does, it never ends.
Otherwise it adds its number to the list `test:ran`.
"""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.ansible import ROOT

HERE = Path(__file__).parent
TOOLS = Path(os.environ.get("REDIS_JOBS", ROOT / ".cache/redis-jobs"))
PYTHON = TOOLS / "python/bin/python"
PROGRAMS = {
    "sidekiq": ["ruby", HERE / "sidekiq_app.rb"],
    "bullmq": ["node", HERE / "bullmq_app.js"],
    **{name: [PYTHON, HERE / f"{name}_app.py"] for name in ("rq", "dramatiq", "celery")},
}


class App:
    def __init__(self, name, server):
        self.name, self._client = name, server.client
        self._environment = {**os.environ, "REDIS_URL": server.url, "NODE_PATH": str(TOOLS / "node_modules")}
        self._environment["PYTHONPATH"] = str(HERE)

    def run(self, *arguments, prefix=()):
        command = [*prefix, *PROGRAMS[self.name], *map(str, arguments)]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def worker(self, *arguments):
        """It is killed in the end, along with its children."""
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = [*PROGRAMS[self.name], "work", *arguments]
        with subprocess.Popen(command, env=self._environment, start_new_session=True, **quiet) as process:
            try:
                yield
            finally:
                os.killpg(process.pid, signal.SIGKILL)

    def ran(self):
        return sorted(map(int, self._client.lrange("test:ran", 0, -1)))
