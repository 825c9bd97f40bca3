"""Load from wrk."""

from __future__ import annotations

import re
import subprocess
from pathlib import Path


def requests_a_second(url: str, script: Path, seconds: int = 3) -> float:
    """From 32 clients."""
    command = ["wrk", "--threads=1", "--connections=32", f"--duration={seconds}", f"--script={script}", url]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rate = re.search(r"Requests/sec:\s*([\d.]+)", report)
    if not rate or "Non-2xx" in report or "Socket errors" in report:
        raise SystemExit(f"Not every request was accepted:\n{report}")
    return float(rate[1])
