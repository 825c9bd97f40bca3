"""Running `rabbitmq_app.py`, and Redis for Celery's results."""

import subprocess
from collections import Counter
from contextlib import contextmanager

from tests.support.ansible import ROOT
from tests.support.waiting import wait_for

PYTHON = ROOT / ".cache/workers/bin/python"


class App:
    def __init__(self, framework, url, home, python=PYTHON, **options):
        assert python.exists(), "The workers are not installed. Run `make rabbitmq`."
        self._command = [python, "-I", ROOT / "tests/support/rabbitmq_app.py", framework, url, home]
        self._command += [f"{name}={value}" for name, value in options.items()]
        self._log, self._outage = home / "attempts", home / "outage"
        self._log.touch()
        self._outage.touch()

    @property
    def attempts(self):
        return Counter(self._log.read_text().splitlines())

    def await_attempts(self, count):
        wait_for(lambda: sum(self.attempts.values()) >= count)
        return self.attempts

    def mend(self):
        self._outage.unlink()
        self._log.write_text("")

    def produce(self):
        subprocess.run([*self._command, "role=producer"], stdin=subprocess.DEVNULL, check=True)

    @contextmanager
    def running(self, *options, output=None):
        with subprocess.Popen(
            [*self._command, *options], stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as app:
            try:
                yield
            finally:
                app.kill()


@contextmanager
def result_backend(home):
    socket = home / "redis"
    with subprocess.Popen(["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""], cwd=home) as server:
        try:
            wait_for(socket.exists)
            yield socket
        finally:
            server.kill()
