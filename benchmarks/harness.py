"""What every benchmark shares: progress on the console, timing, and figures beside their targets."""

from __future__ import annotations

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tests.support.ansible import ROOT, finish_module, start_module

T = TypeVar("T")
_STARTED = time.monotonic()


@dataclass
class Figure:
    """One measurement. Its bound is its target. A figure with neither is shown for comparison only."""

    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def has_target(self) -> bool:
        return (self.at_most, self.at_least) != (None, None)

    @property
    def distance(self) -> str:
        """From its target, in words."""
        margins = [(1 - self.value / self.at_most, f"at most {self.at_most:g}")] if self.at_most else []
        margins += [(self.value / self.at_least - 1, f"at least {self.at_least:g}")] if self.at_least else []
        if not margins:
            return ""
        margin, target = min(margins)
        if margin < 0:
            return f"misses its target of {target} by {-margin:.0%}"
        return f"meets its target of {target} with {margin:.0%} to spare"


@dataclass
class Measured:
    result: dict[str, Any]
    seconds: float
    megabytes: float


def progress(step: str) -> None:
    print(f"[{time.monotonic() - _STARTED:5.0f} s] {step}", file=sys.stderr, flush=True)


# The peak memory of a forked child starts at its parent's, so a small process of its own starts the module.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
with open(sys.argv[1], "w") as out:
    print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6, file=out)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # Peak resident memory of the largest process.


def measure(run: Callable[[list[str]], T]) -> tuple[T, Cost]:
    """`run` gets the words to put before its command, and waits for it."""
    with tempfile.TemporaryDirectory() as scratch:
        meter = Path(scratch, "meter")
        result = run([sys.executable, "-c", _METER, str(meter)])
        return result, Cost(*map(float, meter.read_text(encoding="utf-8").split()))


def measure_module(name: str, **params: Any) -> Measured:
    """Run a module as its own process. The time includes the interpreter's start; the memory is peak resident."""
    result, cost = measure(lambda prefix: finish_module(start_module(name, prefix=prefix, **params)))
    if result["failed"]:
        raise SystemExit(f"{name} failed: {result['msg']}")
    return Measured(result, *cost)


def installed_collection(home: Path) -> dict[str, str]:
    """The environment for a copy as users have it, which is without the checkout's bytecode."""
    target = home / "installed/ansible_collections/outage/recovery"
    for part in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(ROOT / part, target / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "galaxy.yml", target)
    # Unbuffered, as container images set it, Python would read each module from Ansible's pipe one byte at a time.
    return {"ANSIBLE_COLLECTIONS_PATH": str(home / "installed"), "PYTHONUNBUFFERED": ""}


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
