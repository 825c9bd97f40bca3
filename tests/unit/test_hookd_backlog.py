import asyncio
import threading

import pytest

from ansible_collections.outage.recovery.hookd import backlog as backlog_module
from ansible_collections.outage.recovery.hookd.config import parse_config
from ansible_collections.outage.recovery.hookd.intake import Intake
from ansible_collections.outage.recovery.hookd.pace import Pace
from ansible_collections.outage.recovery.hookd.precedence import Precedence
from ansible_collections.outage.recovery.hookd.progress import Progress
from ansible_collections.outage.recovery.plugins.module_utils._hookd.stored_webhook import webhook_line
from ansible_collections.outage.recovery.plugins.module_utils._journal.storage.workspace import locked

STAMP = "2026-12-24T03:00:00+00:00"


def drain(tmp_path, journal, window):
    """One round over six webhooks in two files. Returns the ids that it would send, and how often it gave way."""
    options = {"idempotent": True, "journal": f"{tmp_path}/other", "receiver": {"type": "command", "argv": ["true"]}}
    (route,) = parse_config({"state_dir": f"{tmp_path}/state", "routes": {"a": options}}).routes
    (tmp_path / journal).mkdir(parents=True)
    for ids in ("abc", "def"):
        lines = (webhook_line(one, STAMP, "DELETE", "", "", "", "", b"", 0) for one in ids)
        (tmp_path / journal / f"{ids}.jsonl").write_bytes(b"".join(lines))
    pace, turns = Pace(route, Precedence(), threading.Event()), []
    pace.wait_until_allowed = lambda: turns.append(1)

    async def intake():
        return Intake(route, Precedence())

    with locked(str(tmp_path / journal), 0) as workspace:
        backlog = backlog_module.RouteBacklog(workspace, route, asyncio.run(intake()), Progress(route), window)
        backlog.read_window(pace)
        ids = ""
        for planned in backlog.plan.as_written():
            ids += backlog.outgoing(planned).key
            backlog.remove(planned)
    return ids, len(turns)


@pytest.mark.parametrize(("window", "ids", "lines_left"), [(4, "abcd", 2), (100, "abcdef", 0)])
def test_reading_gives_way_between_any_two_lines_and_misses_none(tmp_path, monkeypatch, window, ids, lines_left):
    monkeypatch.setattr(backlog_module, "WORK_SLICE_SECONDS", 0)
    sent, turns = drain(tmp_path, "state/a/journal", window)
    assert sent == ids and turns >= len(ids) - 1
    assert sum(file.read_bytes().count(b"DELETE") for file in tmp_path.glob("state/a/journal/*")) == lines_left


def test_another_programs_journal_cannot_choose_the_method_and_headers(tmp_path):
    assert drain(tmp_path, "other", 100) == ("", 0)
    assert sum(file.read_bytes().count(b"DELETE") for file in tmp_path.glob("other/*")) == 6
