"""What the trials share: killing, faults in the background, and the verdict."""

import json
import os
import random
import subprocess
import sys
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from tests.support.ansible import ROOT
from tests.support.disks import fill, small_disk


@dataclass
class Verdict:
    items: int
    lost: int
    stranded: int
    repeated: int
    may_repeat: int

    @classmethod
    def of(cls, owed, arrivals, stored, may_repeat=0):
        """`owed` was accepted for delivery, `arrivals` counts what the receiver got, `stored` is left at the end."""
        repeated = sum(times - 1 for times in arrivals.values() if times)
        lost = sorted(set(owed) - set(+arrivals) - set(stored))
        if lost:
            print("Lost, among others:", *lost[:5])
        return cls(len(owed), len(lost), len(stored), repeated, may_repeat)

    @property
    def kept(self):
        return self.items > 0 and self.lost == self.stranded == 0 and self.repeated <= self.may_repeat


class Trial:
    """A subclass has `set_up()`, `step()`, which runs something that may be killed, and `finish()`."""

    share = 1.0  # Of the kills, against the other trials.

    def __init__(self, home, seed, collections):
        self.home = home
        self.kills = 0
        self.faults = Counter()
        self.random = random.Random(seed)
        self.stack = ExitStack()
        self.counting = threading.Lock()
        self.calm = threading.Event()  # Set when writers and faults are to end.
        self._ready = threading.Event()
        self._seed = seed
        self.collections = collections
        self._lifetimes = defaultdict(lambda: 0.1)
        self._background = []

    def run(self, kills):
        with self.stack:
            self.home.mkdir()
            self._threads = self.stack.enter_context(ThreadPoolExecutor(16))
            self._launcher = self.new_launcher()
            try:
                self.set_up()
                self._ready.set()
                while self.kills < kills:
                    self.step()
            finally:
                self.calm.set()
                self._ready.set()
                for job in self._background:
                    job.result()
            return self.finish()

    def new_launcher(self):
        environment = {**os.environ, "PYTHONPATH": f"{ROOT}:{self.collections}"}
        command = [sys.executable, "-m", "tests.chaos.launcher"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return self.stack.enter_context(subprocess.Popen(command, text=True, env=environment, **pipes))

    def repeat(self, action, pause):
        """Call `action(random)` in the background, with pauses of up to `pause` seconds, until it is calm."""
        own = random.Random(f"{self._seed} {len(self._background)}")

        def loop():
            while not self.calm.wait(own.uniform(0, pause)):
                action(own)

        self._background.append(self._threads.submit(loop))

    def disk(self):
        """A directory on a disk that is full from time to time."""
        path = self.home / "disk"
        if os.geteuid():
            path.mkdir()
            return path

        def fill_for_a_while(own):
            self._ready.wait()
            ballast = fill(path)
            self.faults["full disks"] += 1
            self.calm.wait(own.uniform(0, 0.8))
            ballast.unlink()

        self.stack.enter_context(small_disk(path, "32m"))
        self.repeat(fill_for_a_while, 5)
        return path

    def launch(self, program, params, kill_after=None, launcher=None):
        launcher = launcher or self._launcher
        request = {"program": program, "params": params, "kill_after": kill_after}
        print(json.dumps(request, default=str), file=launcher.stdin, flush=True)
        result = json.loads(launcher.stdout.readline())
        assert "crash" not in (result or {}), f"{program}: {result['crash']}"
        return result

    def module(self, name, **params):
        """Run a module to its end."""
        return self.launch(f"plugins.modules.{name}", params)

    def risk(self, name, **params):
        """Run a module, and kill it at a random moment of its usual lifetime. True if it succeeded first."""
        result = self.launch(f"plugins.modules.{name}", params, self.random.uniform(0, self._lifetimes[name]))
        self.kills += result is None
        self._lifetimes[name] = min(1.0, self._lifetimes[name] * (1.05 if result is None else 0.85))
        return result is not None and not result.get("failed")
