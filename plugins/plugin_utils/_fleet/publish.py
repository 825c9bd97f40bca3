"""The steps that end a run: judge it, show the table, write the files, and fail the hosts that must."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.identity import default_operator
from ...module_utils._common.times import format_time, now
from .._report.files import remove_files, write_files
from .._report.history import earlier_runs
from .._report.markdown import render_markdown
from .._report.model import NextStep, Report
from .._report.table import render_table
from .._report.wording import findings, headline
from .._run.commands import Commands, warn_of_left_out
from .._run.run_state import digest
from .._run.state import HostState
from .._run.step import Step
from .._text import few, one_line
from .advice import advise_on_unknown
from .causes import explain
from .collector import MetricsFile
from .gate import Gate
from .narrowing import is_one_off, refuse_unknown_names
from .notifying import notify
from .playbook import Playbook
from .sharing import apportion
from .stats import stats_of
from .summary import summarise
from .variables import known_variables

_NO_SURVEY = "The host failed or was lost before it was surveyed. See the first failed task above."


def publish(playbook: Playbook) -> dict[str, Any]:
    """Under `serial` this runs after each batch, and covers all batches so far."""
    step, report = playbook.step, _report(playbook)
    directory, name = _directory(step), _file_name(playbook)
    table = render_table(report)
    _show(step, f"\n{table}")
    fleet = step.settings.get("recovery_fleet")
    markdown = render_markdown(report, [f"Fleet: {fleet}"] * bool(fleet))
    files = write_files(report, markdown, directory, name)
    _show(step, f"\nReport: {one_line(files['html'])}")
    failures: dict[str, str] = {}
    for row in report.rows:  # A shared store's problem is that of the hosts that list it.
        for host in row.hosts if row.status != "ok" else ():
            failures.setdefault(host, one_line(str(findings(row)[0])))
    if _is_last_batch(playbook, report, failures) and not _is_question(playbook):
        metrics = MetricsFile(playbook, directory, name)
        files["prom"] = str(metrics.path)
        step.modules.warn(metrics.write(report))
        # A run on a part of the fleet must not sound the all-clear for the whole.
        memory = directory / "notified" / f"{name}-{digest([fleet, report.only])}.json"
        step.modules.warn(notify(step, report, markdown, memory))
    summary = headline(report) + (". See the table above." if failures else "")
    step.run.write(summary, "summary")  # Each host would pay for all of recovery_report to read it there.
    return {
        "ok": report.ok,
        "totals": asdict(report.totals),
        "files": files,
        "failures": failures,
        "summary": summary,
        "table": table,
        "stats": stats_of(report, name),
    }


def fail(playbook: Playbook) -> dict[str, Any]:
    """With the same few words for every host, so that the table stays on the screen."""
    return {"failed": True, "msg": playbook.step.run.read("summary")}


def withdraw(playbook: Playbook) -> None:
    """Remove the last run's report, which would pass for this one's if this one fails before it has its own.

    Its metrics stay, since they carry their time, and series that vanish would end the alerts on them.
    """
    directory, name = _directory(playbook.step), _file_name(playbook)
    remove_files(directory, name)
    if not _is_question(playbook):
        MetricsFile(playbook, directory, name).mark_unfinished()


def _is_question(playbook: Playbook) -> bool:
    """A search is no news, and must not take the place of the scheduled survey's metrics."""
    return not playbook.outcomes and is_one_off(playbook)


def _report(playbook: Playbook) -> Report:
    step, settings = playbook.step, playbook.step.settings
    later, surveyed = step.later_hosts(), {state.host: state for state in step.fleet()}
    not_yet = set(later).difference(surveyed)
    hosts = [host for host in step.play_hosts if host not in not_yet]
    everyone = [surveyed.get(host) or HostState(host, unknown=_NO_SURVEY) for host in hosts]
    for state in everyone:
        state.reported = True
    fleet = [state for state in everyone if state.stores or state.unknown]
    if not playbook.outcomes:  # The others have done that before they changed anything.
        refuse_unknown_names(playbook, everyone)
    if not later and not fleet:
        _refuse_empty_run(playbook, everyone)
    apportion(fleet)
    report = summarise(playbook, fleet)
    report.started, report.finished = min(state.started for state in everyone), format_time(now())
    report.operator = settings.get("recovery_operator") or default_operator()
    report.reason, report.run_id = settings.get("recovery_reason"), settings.get("recovery_run_id")
    report.not_reached, report.only = later, _part(playbook)
    report.without_stores = [state.host for state in everyone if not state.lists_stores]
    report.unparsed_sources = step.task.unparsed_inventory_sources()
    report.warnings = list(dict.fromkeys(warning for state in everyone for warning in state.warnings))
    playbook.judge(report)
    commands = Commands(step, everyone, _tags(playbook))
    explain(playbook, report, fleet, commands)
    advice = [*advise_on_unknown(fleet, commands), *playbook.advise(report, fleet, commands)]
    report.next = [NextStep(one.topic, one.why, one.commands) for one in advice]
    if any(one.commands for one in advice):
        left_out = warn_of_left_out(step, known_variables(playbook.kinds.values()))
        report.warnings += left_out
        step.modules.warn(left_out)
    report.history = earlier_runs(_directory(step), report)
    return report


def _refuse_empty_run(playbook: Playbook, everyone: list[HostState]) -> None:
    """Tags may well select a kind that these hosts do not have."""
    settings = playbook.step.settings
    if not any(state.lists_stores for state in everyone):
        lists = ", ".join(dict.fromkeys(kind.variable for kind in playbook.kinds.values()))
        raise RecoveryError(
            f"None of these hosts configures a store, so there is nothing to go by. Set one of {lists}."
        )
    for variable in ("recovery_store", "recovery_resolve_only"):
        if settings.get(variable) and (playbook.outcomes or variable in playbook.scope.given):
            raise RecoveryError(
                f"With {variable}, no store of these hosts is selected. Nothing was changed. "
                "The survey shows the stores' names and paths."
            )


def _is_last_batch(playbook: Playbook, report: Report, failures: Collection[str]) -> bool:
    """Ansible also ends a play when all hosts of a batch fail, and a closed gate fails them all."""
    batch = set(playbook.step.task.variables["ansible_play_batch"])
    failing = batch if isinstance(playbook, Gate) and not report.ok else batch.intersection(failures)
    return not report.not_reached or failing == batch


def _part(playbook: Playbook) -> dict[str, str]:
    """What narrows this run."""
    settings = playbook.step.settings
    part = {"hosts": settings.get("ansible_limit"), "tags": ", ".join(_tags(playbook))}
    for name in playbook.scope.given:
        value = settings.get(name)
        what = name.removeprefix("recovery_").removeprefix("replay_").replace("_", " ")
        part[what] = ", ".join(map(str, value)) if isinstance(value, (list, dict)) else value
    part["paths"] = few(playbook.only_paths())
    return {what: str(value) for what, value in part.items() if value}


def _tags(playbook: Playbook) -> list[str]:
    selected = playbook.step.state.kinds
    return [] if len(selected) == len(playbook.kinds) else [playbook.kinds[name].tags[0] for name in selected]


def _show(step: Step, text: str) -> None:
    """Standard output is the callback's, and only the default one leaves room for text there.

    Every callback gets the table in the task's result.
    """
    callback = constants.DEFAULT_STDOUT_CALLBACK.rpartition(".")[2]
    if not step.task.no_log and "json" not in callback:
        Display().display(text, stderr=callback != "default")


def _directory(step: Step) -> Path:
    return Path(str(step.settings.get("recovery_report_dir"))).expanduser().absolute()


def _file_name(playbook: Playbook) -> str:
    return playbook.name + ("-check" if playbook.step.check_mode and playbook.outcomes else "")
