"""A webhook as a line of its route's journal, and a large body as a file in `<route>/bodies/`.

A route of format 3 adds the keys `path` and `secret_hint` to the line of format 2.
"""

from __future__ import annotations

import base64
import binascii
import os
import re
from collections.abc import Iterator
from functools import partial
from json.encoder import encode_basestring_ascii as quoted

from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._delivery.webhook import Body, Webhook
from .._journal.formats.entry import ENVELOPE, HEADER_SAFE_KEY, WEBHOOK_FORMAT, Entry

BODIES = "bodies"
BODY_FILE = re.compile(r"[0-9a-f]{32}\.body")
_CHUNK_BYTES = 1 << 18
_ID = re.compile(r"[0-9a-f]{1,64}")
_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_SENDABLE = {
    "ts": re.compile(r"[ -~]*"),
    "method": re.compile(_TOKEN, re.ASCII),
    "path": re.compile(r'(?:/[!-"$->@-~]*)?'),
    "query": re.compile(r"[!-~]*"),
    "headers": re.compile(rf"(?:{_TOKEN}: [^\0\r\n\u0100-\U0010ffff]*(?:\n|\Z))*", re.ASCII),
}


class DamagedWebhook(RecoveryError):
    """It can never be delivered as it is."""


def webhook_line(
    hook_id: str,
    stamp: str,
    method: str,
    query: str,
    headers: str,
    event: str,
    verified: str,
    body: bytes | str,
    size: int,
    path: str = "",
    secret_hint: str = "",
) -> bytes:
    """`body` is the bytes, or the name of their file. `headers` has a line of `Name: value` for each."""
    file = f'"file": "{body}", ' if isinstance(body, str) else ""  # Early, so that even a torn line names it.
    hint = secret_hint and f'"secret_hint": "{secret_hint}", '
    start = (
        f'{{"{ENVELOPE}": {WEBHOOK_FORMAT}, "id": "{hook_id}", "ts": "{stamp}", {file}"event": {quoted(event)}, '
        f'"verified": "{verified}", {hint}"method": "{method}", "path": {quoted(path)}, "query": {quoted(query)}, '
        f'"headers": {quoted(headers)}, "bytes": {size}'
    ).encode()
    if isinstance(body, str):
        return start + b"}\n"
    return b"".join((start, b', "base64": "', binascii.b2a_base64(body, newline=False), b'"}\n'))


def request_id(entry: Entry) -> str:
    """The id that hookd gave the request, in either format."""
    own = entry.fields.get("id") if entry.is_webhook else None
    return own if isinstance(own, str) and _ID.fullmatch(own) else entry.id


def idempotency_key(webhook: Webhook) -> str:
    """The sender's, or else hookd's id."""
    key = next((value for name, value in webhook.headers if name.lower() == "idempotency-key"), "")
    return key if HEADER_SAFE_KEY.fullmatch(key) else webhook.id


def body_file(entry: Entry) -> str | None:
    name = entry.fields.get("file") if entry.is_webhook else None
    return name if isinstance(name, str) and BODY_FILE.fullmatch(name) else None


def read_webhook(entry: Entry, route_path: str) -> Webhook:
    fields = {"path": "", **entry.fields}
    for name, pattern in _SENDABLE.items():
        if not (isinstance(fields.get(name), str) and pattern.fullmatch(fields[name])):
            raise DamagedWebhook(f"its {name} cannot be read")
    body = _body(entry, os.path.join(route_path, BODIES))
    if body.size != fields.get("bytes"):
        raise DamagedWebhook(f"its body has {body.size} bytes, which is not what arrived")
    lines = (line.partition(": ") for line in fields["headers"].split("\n") if line)
    headers = [(name, value) for name, dummy, value in lines]
    return Webhook(request_id(entry), fields["ts"], fields["method"], fields["query"], headers, body, fields["path"])


def file_chunks(directory: str, name: str) -> Iterator[bytes]:
    with Directory.make(directory) as bodies, bodies.reader(name) as stream:
        yield from iter(partial(stream.read, _CHUNK_BYTES), b"")


def _body(entry: Entry, directory: str) -> Body:
    name = body_file(entry)
    if name is None:
        try:
            return Body.of(base64.b64decode(entry.fields["base64"], validate=True))
        except (KeyError, TypeError, ValueError):
            raise DamagedWebhook("its body cannot be read") from None
    bodies = Directory.find(directory)
    if bodies:
        # Opened now, so that a file that cannot be read is found before anything is sent.
        with bodies:
            if bodies.stat(name):
                with bodies.opened(name) as fd:
                    return Body(os.fstat(fd).st_size, partial(file_chunks, directory, name))
    raise DamagedWebhook(f"its body, {BODIES}/{name}, is missing")
