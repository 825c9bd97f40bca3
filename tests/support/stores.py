"""Journals and ledgers as their owners write and read them, independent of the collection's code."""

import json
import os
import shutil
import sys
from pathlib import Path

SAMPLES = Path(__file__).resolve().parents[1] / "samples"
DAY = "2026-12-24.jsonl"


def copy_sample(name, into):
    return Path(shutil.copytree(SAMPLES / name, Path(into, name)))


def mine(name, second=0, **more):
    stamp = f"2026-12-24T03:{second // 60 % 60:02}:{second % 60:02}.120000+00:00"
    return {"dir": f"/srv/{name}", "wing": "atlas", "mode": "convos", "ts": stamp, **more}


def line(entry):
    return json.dumps(entry, sort_keys=True, ensure_ascii=False).encode() + b"\n"


def append(journal, *entries, name=DAY):
    """Entries are dictionaries, or bytes to write as they are. Like the owner's writer, this takes no lock."""
    Path(journal).mkdir(exist_ok=True)
    with open(Path(journal, name), "ab") as stream:
        stream.write(b"".join(entry if isinstance(entry, bytes) else line(entry) for entry in entries))
    return journal


def owners_view(journal):
    """The entries that the owner would find. It raises for any line that the owner could not read."""
    files = sorted(Path(journal).glob("*.jsonl"))
    return [json.loads(text) for file in files for text in file.read_bytes().decode().split("\n") if text.strip()]


def quarantined(journal):
    records = Path(journal, "quarantine/records.ndjson")
    return [json.loads(text) for text in records.read_bytes().splitlines()] if records.exists() else []


def names(requests):
    return [request["dir"].removeprefix("/srv/") for request in requests]


def snapshot(root):
    """All that could tell that something was written under `root`."""
    paths = [Path(root), *Path(root).rglob("*")]
    return {path: (path.stat().st_ctime_ns, path.is_file() and path.read_bytes()) for path in paths}


def _escape(text):
    return text.replace("%", "%25").replace("|", "%7C").replace("\n", "%0A").replace("\r", "%0D")


def write_ledger(path, records):
    """`records` maps an id to its value, such as `queued|2026-12-24T03:00:00Z`."""
    rows = (f"serve:{_escape(name)}|{_escape(value)}\n" for name, value in sorted(records.items()))
    Path(path).write_text("".join(rows), encoding="utf-8")
    return path


def queued(*ids):
    return dict.fromkeys(ids, "queued|2026-12-24T03:00:00Z")


def doubtful(*ids, attempt=1):
    return dict.fromkeys(ids, f"uncertain|2026-12-24T02:00:00Z|attempt={attempt}|rc=7")


def read_ledger(path):
    """Each plain id's value, without its stamp."""
    records = {}
    for row in Path(path).read_text(encoding="utf-8").splitlines():
        if row.startswith("serve:"):
            key, value = row.split("|")
            state, dummy, *notes = value.split("%7C")
            records[key.removeprefix("serve:")] = " ".join([state, *notes])
    return records


def http(receiver, **more):
    return {"type": "http", "url": f"{receiver.url}/hook", **more}


def shell(script, **more):
    return {"type": "command", "argv": ["/bin/sh", "-c", script, "sh"], **more}


class Recorder:
    """A command receiver that notes the arguments of each call."""

    def __init__(self, directory):
        self._log = Path(directory, "calls")
        script = "import json, sys; print(json.dumps(sys.argv[3:]), file=open(sys.argv[1], 'a'))"
        self.receiver = {"type": "command", "argv": [sys.executable, "-S", "-c", script, os.fspath(self._log), "--"]}

    @property
    def calls(self):
        return [json.loads(text) for text in self._log.read_bytes().splitlines()] if self._log.exists() else []


def left_in(journal):
    """What a journal's directory holds, but for its audit trail."""
    return [path for path in journal.iterdir() if path.name != ".audit"]
