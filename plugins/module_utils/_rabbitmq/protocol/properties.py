"""A message's properties as they are on the wire.

Client libraries decode headers into Python values and encode them anew, which changes their types: a 16-bit number
becomes a 32-bit one, bytes become text. Here a header stays the bytes that it came as, unless it is replaced.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from ..._common.errors import RecoveryError

# Each value still has its type letter and length.
Table = dict[bytes, bytes]

PERSISTENT = b"\x10\x00\x02"
TRANSIENT = b"\x10\x00\x01"

_HAS_HEADERS = 1 << 13
_AFTER_HEADERS = (
    "delivery_mode priority correlation_id reply_to expiration message_id timestamp type user_id app_id cluster_id"
)
_NUMBER_WIDTHS = {"delivery_mode": 1, "priority": 1, "timestamp": 8}
_FIELDS = [(1 << 12 - n, name, _NUMBER_WIDTHS.get(name)) for n, name in enumerate(_AFTER_HEADERS.split())]
_NUMBERS = {ord(kind): struct.Struct(">" + code) for kind, code in zip("tbBsuIilLfdT", "?bBhHiIqqfdQ")}
_WIDTHS = {**{kind: layout.size for kind, layout in _NUMBERS.items()}, ord("D"): 5, ord("V"): 0}
_LENGTH = struct.Struct(">I")
_DEEPEST = 50
# A quorum queue adds these to each delivery. They are not part of the message.
_DELIVERY_HEADERS = (b"x-delivery-count", b"x-acquired-count")
# The broker sends a copy of a published message to each queue that these name.
_COPYING_HEADERS = (b"CC", b"BCC")
# On a message that has gone round to the tail of its queue: the batch that sent it there.
_MARKER = b"x-recovery-batch"
_HIDDEN = frozenset((*_DELIVERY_HEADERS, *_COPYING_HEADERS, _MARKER))
_TEXT_FIELDS = ((1 << 15, "content_type"), (1 << 14, "content_encoding"))


class Properties:
    def __init__(self, raw: bytes) -> None:
        self._flags = flags = raw[0] << 8 | raw[1]
        self.fields: dict[str, Any] = {}
        at = 2
        for bit, name in _TEXT_FIELDS:
            if flags & bit:
                at = self._read_text(name, raw, at)
        self._head = raw[2:at]
        self._last_change: tuple[Mapping[str, Any], Mapping[str, Any], bytes] | None = None
        self.deaths: Any = None  # For `DeadLetter`, which reads them once for all messages that share this object.
        self.table: Table = {}
        if flags & _HAS_HEADERS:
            end = at + 4 + _LENGTH.unpack_from(raw, at)[0]
            self.table, at = split_table(raw[at + 4 : end]), end
        self._tail = raw[at:]
        for bit, name, width in _FIELDS:
            if flags & bit and width:
                self.fields[name], at = int.from_bytes(raw[at : at + width], "big"), at + width
            elif flags & bit:
                at = self._read_text(name, raw, at)
        if at > len(raw):
            raise IndexError(at)
        self.priority: int = self.fields.get("priority", 0)
        self.user_id: str | None = self.fields.get("user_id")
        hidden = {name: self.table.pop(name) for name in _HIDDEN.intersection(self.table)}
        self.marker = str(decode(hidden[_MARKER])) if _MARKER in hidden else ""
        counts = [decode(hidden[name]) for name in _DELIVERY_HEADERS if name in hidden]
        self.returns: int = max((count for count in counts if isinstance(count, int)), default=0)
        self.raw = self._with_table(self.table) if hidden else raw
        self.headers = {_text(name): decode(value) for name, value in self.table.items()}
        # The same on every delivery, although the broker may reorder the headers.
        entries = map(b"".join, sorted(self.table.items()))
        self.identity = b"".join((self._head, self._tail, *entries, hidden.get(_MARKER, b"")))

    def marked(self, batch: str) -> bytes:
        return self._with_table({**self.table, _MARKER: encode(batch)})

    def changed(self, headers: Mapping[str, Any], fields: Mapping[str, Any]) -> bytes:
        """These properties with other content. A header whose value is the object in `self.headers` keeps its bytes."""
        if self._last_change and self._last_change[1] is fields and self._last_change[0] == headers:
            return self._last_change[2]  # Neighbours often get the same change.
        stored = dict(zip(self.headers, self.table.items()))
        table = dict(
            stored[name] if name in stored and value is self.headers[name] else (_name(name), encode(value))
            for name, value in headers.items()
        )
        table = {name: value for name, value in table.items() if name not in _HIDDEN}
        raw = (self if fields is self.fields else Properties(_join_fields(fields)))._with_table(table)
        self._last_change = (headers, fields, raw)
        return raw

    def _with_table(self, table: Table) -> bytes:
        flags = self._flags | _HAS_HEADERS if table else self._flags & ~_HAS_HEADERS
        return b"".join((flags.to_bytes(2, "big"), self._head, _join_table(table) if table else b"", self._tail))

    def _read_text(self, name: str, raw: bytes, at: int) -> int:
        end = at + 1 + raw[at]
        self.fields[name] = _text(raw[at + 1 : end])
        return end


@lru_cache(maxsize=64)
def parse_properties(raw: bytes) -> Properties:
    """Neighbours in a queue often have the same properties, and then share one object."""
    try:
        return Properties(raw)
    except (IndexError, struct.error):
        raise RecoveryError("A message has properties that are not valid AMQP. It was left where it is.") from None


def split_table(raw: bytes) -> Table:
    table, at = {}, 0
    while at < len(raw):
        start = at + 1 + raw[at]
        end = _end_of_value(raw, start)
        table[raw[at + 1 : start]], at = raw[start:end], end
    if at > len(raw):
        raise IndexError(at)
    return table


def decode(value: bytes, depth: int = 0) -> Any:
    """One header value, in terms that JSON has. A timestamp is a number of seconds. None if it cannot be read."""
    try:
        return _decode(value, depth + 1) if depth < _DEEPEST else None
    except (IndexError, struct.error):
        return None


def _decode(value: bytes, depth: int) -> Any:
    kind = value[0]
    if kind in _NUMBERS:
        number = _NUMBERS[kind].unpack_from(value, 1)[0]
        return number if math.isfinite(number) else str(number)
    if kind == ord("F"):
        return {_text(name): decode(item, depth) for name, item in split_table(value[5:]).items()}
    if kind == ord("A"):
        items, at = [], 5
        while at < len(value):
            start, at = at, _end_of_value(value, at)
            items.append(decode(value[start:at], depth))
        return items
    if kind == ord("D"):
        return int.from_bytes(value[2:], "big", signed=True) / 10 ** value[1]
    return None if kind == ord("V") else _text(value[5:])


def encode(value: object) -> bytes:
    if isinstance(value, (str, bytes)):
        text = value if isinstance(value, bytes) else value.encode("utf-8", "backslashreplace")
        return b"S" + _LENGTH.pack(len(text)) + text
    if isinstance(value, dict):
        return b"F" + _join_table({_name(name): encode(item) for name, item in value.items()})
    if isinstance(value, bool):
        return b"t" + bytes((value,))
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return b"l" + value.to_bytes(8, "big", signed=True)
    if isinstance(value, (float, Decimal)) and math.isfinite(value):
        return b"d" + struct.pack(">d", value)
    if isinstance(value, list):
        items = b"".join(map(encode, value))
        return b"A" + _LENGTH.pack(len(items)) + items
    return b"V" if value is None else encode(str(value))


def _name(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")[:255]


def _join_fields(fields: Mapping[str, Any]) -> bytes:
    """Without headers. A value that its field cannot hold is left out."""
    flags, parts = 0, []
    for bit, name, width in (*((bit, name, None) for bit, name in _TEXT_FIELDS), *_FIELDS):
        value = fields.get(name)
        if width and isinstance(value, int) and 0 <= value < 256**width:
            parts.append(value.to_bytes(width, "big"))
        elif not width and isinstance(value, str):
            parts.append(bytes((len(_name(value)),)) + _name(value))
        else:
            continue
        flags |= bit
    return flags.to_bytes(2, "big") + b"".join(parts)


def _end_of_value(raw: bytes, at: int) -> int:
    width = _WIDTHS.get(raw[at])
    return at + 1 + width if width is not None else at + 5 + int(_LENGTH.unpack_from(raw, at + 1)[0])


def _join_table(table: Table) -> bytes:
    entries = b"".join([bytes((len(name),)) + name + value for name, value in table.items()])
    return _LENGTH.pack(len(entries)) + entries


def _text(raw: bytes) -> str:
    return raw.decode("utf-8", "backslashreplace")
