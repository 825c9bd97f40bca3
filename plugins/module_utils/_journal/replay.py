"""`journal_replay`: send what is waiting, and keep whatever was not accepted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._common.route_marker import refuse_route
from .._delivery.options import build_receiver
from .._delivery.outcome import Attempts
from .._delivery.pacing import Budget
from .._delivery.receiver import Receiver
from .backlog import Backlog
from .failures import Failures
from .files import Kind, file_lines, list_files, read_files
from .held_back import Reason, held_back_result, held_back_warnings
from .hook_journal import posts_mines, refuse_hook_journal
from .info import absence_warnings, count_entries, describe_journal, pending_diff
from .names import FilePatterns
from .plan import Plan
from .selection import FILE_OPTIONS, Selection
from .sender import MOST_CONCURRENCY, Sender
from .unrecognised import FileReview, review_files
from .workspace import JournalBusy, locked

_COUNTS = ("found", "attempted", "succeeded", "failures", "merged", "rejected", "damaged", "excluded", "files_drained")


def replay(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    path = params["path"]
    refuse_route(path)
    if not 1 <= params["concurrency"] <= MOST_CONCURRENCY:
        raise RecoveryError(f"concurrency is {params['concurrency']}. Give 1 to {MOST_CONCURRENCY}.")
    selection = Selection(params)
    attempts = Attempts(params["max_consecutive_failures"])
    receiver_options = params["receiver"] or {"type": "palace"}
    receiver = build_receiver(receiver_options)
    with closing(receiver), Budget.from_options(params, check_mode) as budget:
        directory = Directory.find(path)
        if directory is None:
            return _result(path, FileReview(), warnings=absence_warnings(path, selection))
        with directory:
            if posts_mines(receiver_options):
                refuse_hook_journal(directory, selection.files)
            review = review_files(directory, selection.files)
            if check_mode:
                return _rehearse(directory, selection, params["dedupe_by"], budget, review)
        try:
            return _perform(params, selection, receiver, budget, attempts, review)
        except JournalBusy as busy:
            found = describe_journal(path, Selection({name: params[name] for name in FILE_OPTIONS}))["pending"]
            return _result(path, review, found=found, stopped="blocked", warnings=[str(busy)])


def _perform(
    params: dict[str, Any],
    selection: Selection,
    receiver: Receiver,
    budget: Budget,
    attempts: Attempts,
    review: FileReview,
) -> dict[str, Any]:
    path = params["path"]
    sender = stopped = problem = None
    theirs = 0
    try:
        with locked(path, min(params["lock_timeout"], budget.seconds_left())) as workspace:
            backlog = Backlog(workspace, selection, params["dedupe_by"])
            failures = Failures(workspace.directory)
            sender = Sender(backlog, failures, receiver, budget, attempts)
            backlog.read()
            theirs = _count_theirs(workspace.directory, selection.files, workspace.warnings)
            if selection.takes_all and not theirs:
                failures.keep_only({bundle.key for bundle in backlog.plan.bundles})
            stopped = sender.deliver(backlog.plan.in_order(failures), params["concurrency"])
            failures.tidy()
            problem = workspace.passed_over
    except RecoveryError as error:
        if sender is None:
            raise
        problem = str(error)
    result = _result(
        path,
        review,
        changed=backlog.changed or bool(workspace.adopted or workspace.files_drained),
        found=backlog.plan.found + theirs,
        attempted=attempts.total,
        succeeded=sender.succeeded,
        failures=attempts.failures,
        merged=sender.merged,
        rejected=backlog.rejected,
        damaged=backlog.damaged,
        excluded=backlog.plan.excluded,
        held_back=backlog.plan.held_back,
        files_drained=workspace.files_drained,
        causes=attempts.causes(),
        stopped=stopped,
        warnings=workspace.warnings + ([] if stopped == "receiver" else attempts.warnings()),
    )
    if problem or stopped == "receiver":
        raise RecoveryError(problem or f"{path}: {attempts.fatal}", result)
    return result


def _count_theirs(directory: Directory, patterns: FilePatterns, warnings: list[str]) -> int:
    total = 0
    if not any(file.kind is Kind.THEIRS for file in list_files(directory, patterns=patterns)):
        return total
    for file, stream in read_files(directory, patterns=patterns):
        if file.kind is Kind.THEIRS:
            total += count_entries(file, stream)
            warnings.append(
                f"{directory.path}: {file.name!r} was left alone, as a process with that pid runs. If that is no "
                "replay, as when the claim was made in a container, rename the file to a free name ending in .jsonl."
            )
    return total


def _rehearse(
    directory: Directory, selection: Selection, dedupe_by: Sequence[str] | None, budget: Budget, review: FileReview
) -> dict[str, Any]:
    """The real run's plan, with every attempt taken as accepted."""
    plan: Plan[None] = Plan(selection, dedupe_by)
    broken: dict[str, str] = {}
    warnings: list[str] = []
    waiting: Counter[int] = Counter()
    damage: Counter[bool] = Counter()
    adopts = False
    for file, stream in read_files(directory, warnings, selection.files, broken):
        if file.kind is not Kind.THEIRS:
            adopts |= file.kind is not Kind.LIVE
            found = plan.found
            damage.update(piece.holds_data for piece in plan.read(None, file_lines(file, stream), file.time))
            waiting[len(plan.sources) - 1] = plan.found - found
    ordered = plan.in_order(Failures(directory))
    sent = ordered[: budget.allowed(len(ordered))]
    for bundle in sent:
        for place in bundle.places:
            waiting[place.file] -= len(place.offsets)
    drained = sum(not count for count in waiting.values())
    result = _result(
        directory.path,
        review,
        changed=bool(sent or damage or drained or adopts),
        found=plan.found + _count_theirs(directory, selection.files, warnings),
        attempted=len(sent),
        succeeded=len(sent),
        merged=sum(bundle.entries - 1 for bundle in sent),
        damaged=damage[True],
        excluded=plan.excluded,
        held_back=plan.held_back,
        files_drained=drained,
        stopped="limit" if len(sent) < len(ordered) else None,
        warnings=warnings,
    )
    if broken:
        raise RecoveryError(next(iter(broken.values())), result)
    return result


def _result(path: str, review: FileReview, held_back: Counter[Reason] | None = None, **known: Any) -> dict[str, Any]:
    result: dict[str, Any] = {**dict.fromkeys(_COUNTS, 0), "causes": [], "stopped": None, **known}
    held_back = held_back or Counter()
    result.update({**review.result(), **held_back_result(held_back)})
    result["warnings"] = [*result["warnings"], *review.warnings(path), *held_back_warnings(path, held_back)]
    result["quarantined"] = result["rejected"] + result["damaged"]
    result["remaining"] = result["found"] - result["succeeded"] - result["merged"] - result["rejected"]
    result["diff"] = pending_diff(path, result["found"], result["remaining"])
    return result
