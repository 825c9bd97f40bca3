"""hookd_info and the survey of a route: a very large backlog against a small one."""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import Figure, measure_module, progress
from tests.support.hookd import Hookd
from tests.support.waiting import free_port, wait_for

FEW, MANY = 10_000, 10_000_000
ROUNDS = 9
LINE = '{"body": "{\\"dir\\": \\"/srv/notes/%d\\", \\"wing\\": \\"atlas\\"}", "hookd": 1, "id": "%032x", "ts": "%s"}\n'
LINES_A_FILE = 7000  # About 1 MiB, at which hookd starts a new one.


def _backlog(home: Path, waiting: int) -> Hookd:
    """Written as hookd writes it, at 1,000 hooks a second. Its receiver is down."""
    journal = home / "state/mine/journal"
    journal.mkdir(parents=True)
    began = int(time.time()) - waiting // 1000
    for first in range(0, waiting, LINES_A_FILE):
        seconds = began + first // 1000
        stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
        lines = (LINE % (n, n, stamp) for n in range(first, min(waiting, first + LINES_A_FILE)))
        (journal / f"{stamp[:10]}.{seconds * 10**9}.jsonl").write_text("".join(lines), encoding="utf-8")
    down = {"type": "http", "url": f"http://127.0.0.1:{free_port()}"}
    return Hookd(home, {"mine": {"idempotent": True, "receiver": down, "max_bytes": 4 << 30}})


def wait_until_counted(hookd: Hookd) -> None:
    route = hookd.state / "mine"

    def is_counted() -> bool:
        time.sleep(1)
        counted = len(json.loads((route / "counts").read_bytes())["files"]) if (route / "counts").exists() else 0
        return counted >= len(list(route.glob("journal/[!.]*.jsonl*"))) - 1

    wait_for(is_counted, timeout=1800)


def _info(hookd: Hookd) -> tuple[float, int]:
    run = measure_module("hookd_info", state_dir=hookd.state)
    return run.seconds, run.result["routes"]["mine"]["pending"]


def _survey(hookd: Hookd) -> tuple[float, int]:
    run = measure_module("store_info", hookd=hookd.state)
    return run.seconds, run.result["routes"]["mine"]["backlog"]


def run() -> list[Figure]:
    figures = []
    with tempfile.TemporaryDirectory() as scratch:
        progress(f"writing a backlog of {MANY:,}, which hookd then counts")
        few, many = _backlog(Path(scratch, "few"), FEW), _backlog(Path(scratch, "many"), MANY)
        few.start()
        many.launch()
        try:
            wait_until_counted(many)
            for name, look in (("hookd_info", _info), ("the survey of a route", _survey)):
                progress(name)
                rounds = [(look(few), look(many)) for dummy in range(ROUNDS)]
                if {(small[1], large[1]) for small, large in rounds} != {(FEW, MANY)}:
                    raise SystemExit(f"Wrong counts: {rounds}")
                short, long = (median(seconds for seconds, count in side) for side in zip(*rounds))
                detail = f"{long:.2f} s and {short:.2f} s"
                name = f"{name} with 10,000,000 waiting, against 10,000"
                figures.append(Figure(name, long / short, "x", at_most=2, detail=detail))
        finally:
            few.kill()
            many.kill()
    return figures
