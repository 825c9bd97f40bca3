"""ledger_resolve: many ids cost one save."""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks.harness import Figure, measure_module, progress
from tests.support.ansible import run_module
from tests.support.stores import doubtful, queued, write_ledger


def run() -> list[Figure]:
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
        Figure("ledger: 10,000 ids / one id, time", seconds[1] / seconds[0], "x", detail=f"{seconds[1]:.2f} s"),
    ]
