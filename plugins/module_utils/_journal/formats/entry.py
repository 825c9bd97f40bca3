"""One entry of a journal: what it asks for, when, and which entries it equals."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from zlib import crc32

from ..._common.times import parse_stamp

TARGET_FIELDS = ("dir", "wing", "mode")
# hookd keeps a hook's body untouched, as a string inside an envelope that has this key. Its value is the format.
ENVELOPE = "hookd"
ENVELOPE_FORMAT = 1
WEBHOOK_FORMAT = 2  # A whole HTTP request, which only hookd can send.
HEADER_SAFE_KEY = re.compile(r"[ -~]{1,255}")

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
_line = json.JSONEncoder(sort_keys=True, ensure_ascii=False, allow_nan=False).encode


class Entry(NamedTuple):
    offset: int
    raw: bytes
    fields: dict[str, Any]  # Of a hook, these are the fields of its body.
    envelope: dict[str, Any] | None

    @classmethod
    def of(cls, offset: int, raw: bytes, parsed: dict[str, Any]) -> Entry:
        if parsed.get(ENVELOPE) == ENVELOPE_FORMAT and all(isinstance(parsed.get(k), str) for k in ("id", "body")):
            try:
                body = json.loads(parsed["body"])
                parsed["body"].encode()
            except (ValueError, RecursionError):
                body = None
            if isinstance(body, dict):
                return cls(offset, raw, body, parsed)
        return cls(offset, raw, parsed, None)

    @property
    def is_webhook(self) -> bool:
        return self.envelope is None and self.fields.get(ENVELOPE) == WEBHOOK_FORMAT

    @property
    def length(self) -> int:
        return len(self.raw)

    @property
    def body(self) -> bytes:
        return self.envelope["body"].encode() if self.envelope else self.raw

    @property
    def id(self) -> str:
        return self.envelope["id"] if self.envelope else digest(self.raw).hex()

    @property
    def caller_key(self) -> str | None:
        key = self.envelope and self.envelope.get("key")
        return key if isinstance(key, str) and HEADER_SAFE_KEY.fullmatch(key) else None

    @property
    def time(self) -> float | None:
        return stamp_seconds((self.envelope or self.fields).get("ts"))

    @property
    def mined_directory(self) -> int:
        """A checksum of the directory that it asks to mine, or 0 if it is no mine."""
        target = self.fields.get("dir")
        if not isinstance(target, str) or not ("wing" in self.fields or "mode" in self.fields):
            return 0
        return crc32(target.rstrip("/").encode(errors="surrogatepass")) or 1

    def is_mergeable(self, dedupe_by: Sequence[str] | None) -> bool:
        names = TARGET_FIELDS if dedupe_by is None else dedupe_by
        return bool(names) and all(self.fields.get(name) is not None for name in names)

    def merge_key(self, dedupe_by: Sequence[str] | None) -> bytes | None:
        """Equal for entries that one send settles. None for an entry that is never merged."""
        return self.content_key(dedupe_by) if self.is_mergeable(dedupe_by) else None

    def content_key(self, names: Sequence[str] | None = None) -> bytes:
        """A digest of the named fields, or of all but `ts`."""
        if names is None:
            compared = {name: value for name, value in self.fields.items() if name != "ts"}
        else:
            compared = {name: self.fields.get(name) for name in names}
        return digest(_canonical([compared, self.caller_key]).encode())


def digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


def stamp_seconds(stamp: object) -> float | None:
    try:
        seconds = parse_stamp(stamp).timestamp() if isinstance(stamp, str) else None
    except (ValueError, OverflowError):
        return None
    return seconds if seconds is not None and 0 <= seconds < 2e11 else None


def to_line(fields: dict[str, Any]) -> bytes:
    """As the journal's owner writes one. Raises ValueError for what JSON or UTF-8 cannot hold."""
    return _line(fields).encode() + b"\n"


def envelope_line(entry_id: str, stamp: str, body: str, key: str | None) -> bytes:
    """What `to_line` would give, but quicker. The id and the stamp must need no escaping."""
    keyed = f'"key": {_line(key)}, ' if key else ""
    start = f'{{"body": {_line(body)}, "{ENVELOPE}": {ENVELOPE_FORMAT}'
    return f'{start}, "id": "{entry_id}", {keyed}"ts": "{stamp}"}}\n'.encode()
