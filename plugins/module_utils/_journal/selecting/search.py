"""Looking for plain text in an entry."""

from __future__ import annotations

import base64
import os
import re
from contextlib import suppress

from ..._common.directory import Directory
from ..._queues.jobs.search import body_has_text, has_text
from ..formats.entry import Entry

_UNSEARCHED = ("ts", "base64")  # Lines that differ only in their time are judged as one.
_BODY_FILE = re.compile(r"[0-9a-f]{32}\.body")


def entry_has_text(entry: Entry, wanted: str, journal_path: str) -> bool:
    """`wanted` is in lower case."""
    if has_text({name: value for name, value in entry.fields.items() if name not in _UNSEARCHED}, wanted):
        return True
    if entry.is_webhook:
        return body_has_text(_webhook_body(entry, journal_path), wanted)
    return has_text([entry.fields.get("base64"), entry.envelope and entry.id, entry.caller_key], wanted)


def _webhook_body(entry: Entry, journal_path: str) -> bytes:
    """hookd keeps a large one in `bodies/`, beside the route's journal."""
    name = str(entry.fields.get("file"))
    if _BODY_FILE.fullmatch(name) and (bodies := Directory.find(f"{os.path.dirname(journal_path)}/bodies")):
        with bodies:
            if bodies.stat(name):
                with bodies.reader(name) as stream:
                    return stream.read()
    with suppress(KeyError, TypeError, ValueError):
        return base64.b64decode(entry.fields["base64"])
    return b""
