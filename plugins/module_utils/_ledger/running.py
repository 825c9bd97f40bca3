"""Find the commands that have outlived the run or the owner that started them, and are still sending."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from .._common.processes import Process, all_pids, arguments, find_process, own_ancestors
from .._delivery.command import tag_of
from .ledger import Ledger
from .sending import command_tag


def still_sending(ledger: Ledger, ids: Sequence[str]) -> dict[str, Process]:
    """The interrupted ones among these ids whose command still runs.

    A command of ours carries a tag. The owner's carries none, and is known by its last arguments, which are its ids.
    """
    interrupted = {record_id for record_id in ids if ledger.records[record_id].number("rc") is None}
    if not interrupted:
        return {}
    found: dict[str, Process] = {}
    tagged: dict[str, Process] = {}
    ancestors = own_ancestors()  # Such as a script that was given the id, and runs Ansible.
    for process in filter(None, (find_process(pid) for pid in all_pids() if pid not in ancestors)):
        tag = tag_of(process.pid)
        if tag is None:
            batch = takewhile(ledger.records.__contains__, reversed(arguments(process.pid)))
            found.update(dict.fromkeys(interrupted.intersection(batch), process))
        elif process.session == process.pid:  # The command itself, and not a child that it left behind.
            tagged[tag] = process
    for record_id in interrupted if tagged else ():
        if ours := tagged.get(command_tag(ledger, ledger.records[record_id].stamp)):
            found[record_id] = ours
    return dict(sorted(found.items()))
