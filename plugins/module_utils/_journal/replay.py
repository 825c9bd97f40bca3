"""`journal_replay`: send what is waiting, and keep whatever was not accepted."""

from __future__ import annotations

from contextlib import closing
from typing import Any

from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._common.route_marker import refuse_route
from .._delivery.building import build_receiver
from .._delivery.outcome import Attempts, Outcome
from .._delivery.pacing import Budget
from .._delivery.receiver import Receiver
from .listing.absence import absence_warnings
from .listing.files import Kind, line_groups, list_files, read_files
from .listing.hook_journal import posts_mines, refuse_hook_journal
from .listing.patterns import FilePatterns
from .listing.skimming import skim
from .listing.unrecognised import review_files
from .options import ReplayParams
from .selecting.selection import Selection
from .sending.backlog import Backlog
from .sending.dry_run import dry_run
from .sending.report import Report
from .sending.rounds import send_in_rounds
from .sending.sender import MOST_CONCURRENCY, Sender
from .storage.audit import Audit
from .storage.bookmark import load_bookmark
from .storage.failures import Failures
from .storage.workspace import JournalBusy, locked


def replay(params: ReplayParams, check_mode: bool) -> dict[str, Any]:
    path = params["path"]
    refuse_route(path)
    if not 1 <= params["concurrency"] <= MOST_CONCURRENCY:
        raise RecoveryError(f"concurrency is {params['concurrency']}. Give 1 to {MOST_CONCURRENCY}.")
    selection, report = Selection(params), Report(path)
    attempts = Attempts(params["max_consecutive_failures"])
    receiver_options = params["receiver"] or {"type": "palace"}
    receiver = build_receiver(receiver_options)
    with closing(receiver), Budget.from_options(params, check_mode) as budget:
        directory = Directory.find(path)
        if directory is None:
            report.warnings += absence_warnings(path, selection.files)
            return report.result()
        with directory:
            if posts_mines(receiver_options):
                refuse_hook_journal(directory, selection.files)
            report.review = review_files(directory, selection.files)
            if check_mode:
                dry_run(report, directory, selection, params["dedupe_by"], budget)
                _count_theirs(report, directory, selection.files, hurry=False)
            else:
                try:
                    _perform(report, params, selection, receiver, budget, attempts)
                except JournalBusy as busy:
                    report.stopped = "blocked"
                    report.warnings.append(str(busy))
                    _count(report, directory, selection.files, set(Kind), hurry=bool(params["deadline"]))
    if report.problem:
        raise RecoveryError(report.problem, report.result())
    return report.result()


def _perform(
    report: Report, params: ReplayParams, selection: Selection, receiver: Receiver, budget: Budget, attempts: Attempts
) -> None:
    audit = Audit(report.path, "replay", params["operator"], params["reason"])
    sender, hurry = None, bool(params["deadline"])
    try:
        with locked(report.path, min(params["lock_timeout"], budget.seconds_left())) as workspace:
            directory = workspace.directory
            bookmark = load_bookmark(directory, selection.digest) if hurry else None
            backlog = Backlog(workspace, selection, params["dedupe_by"], bookmark=bookmark)
            failures = Failures(directory)
            sender = Sender(backlog, failures, receiver, budget, attempts, audit.begin)
            _count_theirs(report, directory, selection.files, hurry)
            sees_all = selection.takes_all and not report.found
            report.stopped = send_in_rounds(backlog, sender, failures, budget, params["concurrency"], sees_all)
            unread = sum(map(len, backlog.traversal.lines_ahead()))
            report.found, report.unread = report.found + unread, report.unread + unread
            failures.tidy()
            report.problem = workspace.passed_over
    except RecoveryError as error:
        if sender is None:
            raise
        report.problem = str(error)
    report.add_plan(backlog.plan)
    report.changed = backlog.changed or bool(workspace.adopted or workspace.files_drained)
    report.succeeded, report.merged = sender.succeeded, sender.merged
    report.rejected, report.damaged, report.files_drained = backlog.rejected, backlog.damaged, workspace.files_drained
    report.warnings += workspace.warnings
    report.warnings += audit.end(
        sent=sender.succeeded, merged=sender.merged, quarantined=backlog.rejected + backlog.damaged
    )
    _judge(report, attempts)


def _judge(report: Report, attempts: Attempts) -> None:
    report.attempted, report.failures, report.causes = attempts.total, attempts.failures, attempts.causes()
    rejections = [cause for cause in report.causes if cause["outcome"] == Outcome.REJECTED.value]
    # One rejection says something about that entry. Several, and nothing else, say something about the receiver.
    if sum(cause["count"] for cause in rejections) == attempts.total > 1:
        report.stopped = "receiver"
        report.problem = report.problem or (
            f"{report.path}: The receiver rejected all {attempts.total} attempts, with: {rejections[0]['cause']} "
            f"({rejections[0]['detail']}). Check that it is the receiver for this journal. {report.rejected} entries "
            "went to the quarantine, and journal_quarantine with `state: absent` puts them back."
        )
    elif report.stopped == "receiver":
        report.problem = report.problem or f"{report.path}: {attempts.fatal}"
    else:
        report.warnings += attempts.warnings()
    if report.stopped == "deadline" and report.unread and not attempts.total:
        report.warnings.append(
            f"{report.path}: The deadline came before anything was sent, with {report.unread} lines still to read. "
            "Run again, or raise `deadline`."
        )


def _count_theirs(report: Report, directory: Directory, patterns: FilePatterns, hurry: bool) -> None:
    theirs = [file for file in list_files(directory, patterns=patterns) if file.kind is Kind.THEIRS]
    report.warnings += (
        f"{directory.path}: {file.name!r} was left alone, because another replay has claimed it and the "
        "process id in its name is in use. If that process is not a replay, as can happen when the claim "
        "was made in a container, add '.jsonl' to the file's name."
        for file in theirs
    )
    if theirs:
        _count(report, directory, patterns, {Kind.THEIRS}, hurry)


def _count(report: Report, directory: Directory, patterns: FilePatterns, kinds: set[Kind], hurry: bool) -> None:
    """Count the entries of files that this run will not send from. In a hurry, count their lines."""
    for file, stream in read_files(directory, patterns=patterns):
        if file.kind in kinds:
            batches = skim(file, stream) if hurry else (line_group.offsets for line_group in line_groups(file, stream))
            count = sum(map(len, batches))
            report.found += count
            report.unread += count * hurry
