"""The step `report`: judge the run, print the table, and write the three files."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.utils.display import Display

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.identity import default_operator
from ...module_utils._common.times import format_time, now
from .._fleet.notebook import Page
from .._fleet.overlap import apportion
from .._fleet.settings import KINDS, plain
from .._fleet.step import Step
from .account import OUTCOMES
from .advice import advise
from .commands import Commands
from .junit import render_junit
from .model import Data, describe_fleet
from .table import findings, headline, render_table
from .text import few, one_line

display = Display()
_NO_STORES = (
    "None of these hosts configures a store, so there is nothing to go by. Set recovery_journals, recovery_ledgers, "
    "recovery_databases or recovery_hookd in the inventory."
)
_NO_SURVEY = "The host failed or was lost before it was surveyed. See the first failed task above."


def publish(step: Step) -> dict[str, Any]:
    """Under `serial` this runs after each batch, and covers all batches so far."""
    later = step.later_hosts()
    surveyed = {page.host: page for page in step.pages(step.fleet)}
    pages = [surveyed.get(host) or Page(host, unknown=_NO_SURVEY) for host in step.fleet if host not in later]
    if not later and not any(page.configured for page in pages):
        raise RecoveryError(_NO_STORES)
    started = min(page.started for page in pages)
    pages = [page for page in pages if page.stores or page.unknown]
    apportion(pages)
    report = describe_fleet(pages, step.role, step.check_mode)
    report.update(
        started=started,
        finished=format_time(now()),
        operator=plain(step.variable("recovery_operator")) or default_operator(),
        reason=plain(step.variable("recovery_reason")),
        run_id=plain(step.variable("recovery_run_id")),
        not_reached=later,
        next=advise(report, pages, Commands(step.variable, next((page.kinds for page in surveyed.values()), KINDS))),
    )
    display.display("\n" + render_table(report))
    files = _write(report, _directory(step), _name(step))
    display.display(f"\nReport: {one_line(files['html'])}")
    return {"ok": report["ok"], "totals": report["totals"], "files": files, **_failures(report)}


def withdraw(step: Step) -> None:
    """Remove the last run's report, which would pass for this one's if this one fails before it has its own."""
    for suffix in ("json", "xml", "html"):
        with suppress(OSError):  # Writing the new one says what is wrong with the directory.
            (_directory(step) / f"{_name(step)}.{suffix}").unlink()


def _directory(step: Step) -> Path:
    return Path(str(step.variable("recovery_report_dir"))).expanduser().absolute()


def _name(step: Step) -> str:
    return step.role + ("-check" if step.check_mode and step.role in OUTCOMES else "")


def _failures(report: Data) -> dict[str, Any]:
    """A database's problem is that of the hosts that list it."""
    failures: dict[str, str] = {}
    for row in report["hosts"] + report["databases"]:
        for host in row["hosts"] if row["status"] != "ok" else ():
            failures.setdefault(host, one_line(findings(row)[0]))
    summary = headline(report) + (f". See the table above for {few(list(failures))}." if failures else "")
    return {"failures": failures, "summary": summary}


def _write(report: Data, directory: Path, name: str) -> dict[str, str]:
    """The latest report has a fixed name for pipelines. An incident takes several runs, so `history` keeps each."""
    from .page import render_page  # Every host's task imports this file, and only one needs the template.

    stamp = report["started"].replace("-", "").replace(":", "")
    texts = {"json": json.dumps(report, indent=1) + "\n", "xml": render_junit(report), "html": render_page(report)}
    try:
        (directory / "history").mkdir(parents=True, exist_ok=True)
        for suffix, text in texts.items():
            for path in (directory / "history" / f"{stamp}-{name}.{suffix}", directory / f"{name}.{suffix}"):
                draft = path.with_name(f".{path.name}.{os.getpid()}")
                draft.write_text(text, encoding="utf-8")
                draft.replace(path)
    except OSError as error:
        raise RecoveryError(
            f"The report cannot be written into {directory}: {error.strerror}. The table above is complete, and "
            "the hosts are as it says. Set recovery_report_dir to a directory that you may write to."
        ) from error
    return {suffix: str(directory / f"{name}.{suffix}") for suffix in texts}
