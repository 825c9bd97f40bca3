"""Start modules by forking a process that has already imported other people's libraries, which halves a short call.

Each module still gets a process of its own under the hosts' Python, and imports all of the collection's code anew.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress

LIBRARIES = ("ansible.module_utils.basic", "amqp", "psycopg", "http.client", "ssl", "concurrent.futures.thread")


class ModuleForks:
    """The forking process starts when it is first needed, and ends with this one."""

    def __init__(self, python, env):
        self._command, self._env = [python, __file__], env
        self._guard = threading.Lock()
        self._server = self._requests = None

    def run(self, name, stdin):
        """The output and the errors of `python -m name`, in this process's present environment and directory."""
        ended, held_by_module = socket.socketpair()
        with ended, held_by_module, _file() as request, _file(stdin) as given, _file() as out, _file() as err:
            json.dump([name, {**os.environ, **self._env}, os.getcwd()], request)
            request.seek(0)
            with self._guard:
                if self._server is None or self._server.poll() is not None:
                    self._start()
                files = (given, out, err, request, held_by_module)
                socket.send_fds(self._requests, [b"."], [file.fileno() for file in files])
            held_by_module.close()
            ended.recv(1)
            out.seek(0)
            err.seek(0)
            return out.read(), err.read()

    def _start(self):
        self._requests, theirs = socket.socketpair()
        with theirs:
            self._server = subprocess.Popen(self._command, stdin=theirs, env={**os.environ, **self._env})


def _file(text=""):
    file = tempfile.TemporaryFile("w+")  # noqa: SIM115
    file.write(text)
    file.seek(0)
    return file


def _serve():
    """Returns only in a fork, with the name of the module to run there."""
    for library in LIBRARIES:
        with suppress(ImportError):
            importlib.import_module(library)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # So that the kernel reaps the forks.
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 5)[1]:
            if os.fork() == 0:
                return _take_over(*descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
    sys.exit()


def _take_over(stdin, stdout, stderr, request, held):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.set_inheritable(held, False)
    for number, descriptor in enumerate((stdin, stdout, stderr)):
        os.dup2(descriptor, number)
        os.close(descriptor)
    with open(request) as file:
        name, environment, directory = json.load(file)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    return name


if __name__ == "__main__":
    del sys.path[0]  # This directory has an `ansible.py`.
    runpy.run_module(_serve(), run_name="__main__", alter_sys=True)
