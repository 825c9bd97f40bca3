"""The ledger at size: many ids cost one save, dispatch grows linearly, and the largest file can be read."""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks.harness import Figure, measure_module, progress
from benchmarks.sink import sink
from tests.support.ansible import run_module
from tests.support.stores import doubtful, queued, write_ledger

_LARGE = 236 << 20


def run() -> list[Figure]:
    with sink() as url:
        posting = _dispatching("http", {"type": "http", "url": url})
    return [*_resolving(), posting, _dispatching("command", {"type": "command", "argv": ["true"]}), *_reading()]


def _dispatching(kind: str, receiver: dict[str, object]) -> Figure:
    seconds = []
    with tempfile.TemporaryDirectory() as scratch:
        for count in (2_000, 20_000):
            progress(f"dispatching {count:,} rows to {kind}")
            path = write_ledger(Path(scratch, "state"), queued(*(f"note-{number:06}" for number in range(count))))
            measured = measure_module("ledger_dispatch", path=path, receiver=receiver)
            if measured.result["delivered"] != count:
                raise SystemExit(f"ledger_dispatch delivered {measured.result['delivered']} of {count}")
            seconds.append(measured.seconds)
    name = f"ledger: dispatching 20,000 rows / 2,000, {kind}"
    return Figure(name, seconds[1] / seconds[0], "x", at_most=12, detail=f"{seconds[1]:.1f} s")


def _reading() -> list[Figure]:
    """Short ids, and not in order, which both cost memory."""
    progress("reading a ledger of 236 MiB")
    with tempfile.TemporaryDirectory() as scratch:
        path, count = Path(scratch, "state"), 0
        with path.open("wb") as stream:
            while stream.tell() < _LARGE:
                stream.writelines(b"serve:%d|queued%%7C2026-12-24T03:00:00Z\n" % n for n in range(count, count + 1000))
                count += 1000
        measured = measure_module("ledger_info", path=path)
    if measured.result["counts"]["queued"] != count:
        raise SystemExit(f"ledger_info counted {measured.result['counts']} in {count} rows")
    detail = f"{count:,} rows, {measured.seconds:.0f} s"
    return [Figure("ledger: ledger_info on 236 MiB, memory", measured.megabytes, "MB", at_most=1000, detail=detail)]


def _resolving() -> list[Figure]:
    ids = [f"note-{number:06}" for number in range(100_000)]
    records = {**queued(*ids), **doubtful(*ids[::10])}
    with tempfile.TemporaryDirectory() as scratch:
        options = {"path": Path(scratch, "state"), "resolution": "delivered", "reason": "benchmark"}
        seconds = []
        for chosen in (ids[:1], ids[::10]):
            progress(f"resolving {len(chosen):,} of 100,000 rows")
            write_ledger(options["path"], records)
            seconds.append(measure_module("ledger_resolve", ids=chosen, **options).seconds)
        progress("counting the saves with strace")
        write_ledger(options["path"], records)
        trace = Path(scratch, "trace")
        run_module("ledger_resolve", prefix=["strace", "-e", "trace=/rename", "-o", trace], ids=ids[::10], **options)
        saves = trace.read_text(encoding="utf-8").count('".state.writing"')
    return [
        Figure("ledger: saves for 10,000 ids in 100,000 rows", saves, "", at_most=1, at_least=1),
        Figure(
            "ledger: 10,000 ids / one id, time", seconds[1] / seconds[0], "x", at_most=2, detail=f"{seconds[1]:.2f} s"
        ),
    ]
