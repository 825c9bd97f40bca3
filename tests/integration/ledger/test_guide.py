"""The YAML of docs/ledger.md and docs/receivers.md, through ansible-playbook."""

import re

import yaml

from tests.support.ansible import ROOT, run_tasks
from tests.support.stores import queued, write_ledger


def test_unblock_a_ledger_and_dispatch_it(tmp_path, receiver):
    blocked = {"b2": "uncertain|2026-12-24T03:01:00Z|attempt=1|rc=7", **queued("a1")}
    ledger = write_ledger(tmp_path / "state", blocked)

    def examples(page):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        text = text.replace("/var/lib/wake/state", str(ledger)).replace("https://notes.example.com", receiver.url)
        return [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]

    (look,), (decide,) = examples("ledger.md")
    (options,) = examples("receivers.md")
    assert options["receiver"]["url"].startswith(receiver.url)
    dispatch = {
        "outage.recovery.ledger_dispatch": {"path": str(ledger), **options},
        "vars": {"vault_notes_token": "s3c"},
    }
    receiver.reply = lambda request: (303 if request.method == "POST" else 200, {})
    seen, decided, sent = run_tasks(look, decide, dispatch)
    assert (seen["blocked_by"], decided["resolved"], sent["delivered"]) == (["b2"], ["b2"], 2)
    assert [request.path for request in receiver.requests] == ["/healthz", "/hook"] * 2
    assert [request.body["id"] for request in receiver.requests[1::2]] == ["b2", "a1"]
