"""What must hold of the readers for any bytes at all. Hypothesis checks it in the tests, atheris in `make fuzz`."""

import io
import json

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._journal.entry import Entry
from ansible_collections.outage.recovery.plugins.module_utils._journal.info import format_seconds
from ansible_collections.outage.recovery.plugins.module_utils._journal.lines import TICK, read_lines, waiting_lines
from ansible_collections.outage.recovery.plugins.module_utils._journal.parsing import Damage, parse_line
from ansible_collections.outage.recovery.plugins.module_utils._journal.scan import Stack, scan
from ansible_collections.outage.recovery.plugins.module_utils._ledger.ledger import Ledger
from ansible_collections.outage.recovery.plugins.module_utils._ledger.record import Record

_BYTES = [b"\n", b"\r\n", b" ", b"\0", b"\xff", b"\xc3", b"\xef\xbb\xbf", b"\xc2\xa0"]
# What the fuzzers build their input from.
WORDS = {
    "journal": [
        *_BYTES,
        *(b"{", b"}", b"[", b"]", b":", b",", b'"', b"\\", b"#", b"{}", b'{"a": ', b"NaN", b'"\\ud800"', TICK),
        *(b'{"ts": "2026-12-24T03:00:0%d+00:00", "a": 1}\n' % second for second in range(3)),
        *(b'"ts": "2026-12-24T03:00:00', b'"t\\u0073": "', b'{"dir": "d", "mode": "m", "ts": "x", "wing": "w"}'),
        *(b'{"hookd": 1, "id": "i", "ts": "9999-12-31T23:59:59-23:00", "body": "{}"', b'"key": "k"'),
    ],
    "ledger": [
        *_BYTES,
        *(b"|", b"%", b"%7C", b"%25", b"%0A", b"%0D", b"a", b"serve:", b"bus:x|y\n", b"%7Cattempt=", b"-", b"2"),
        *(b"|queued%7C2026-12-24T03:00:00Z", b"serve:b|uncertain%7C2026-12-24T03:00:00Z", b"\xd9\xa3", b"\xc2\xb2"),
    ],
}


def pieces_of(content, ticks=False):
    lines = waiting_lines(io.BytesIO(content), len(content), ticks)
    return [piece for offset, line in lines for piece in parse_line(offset, line)]


def entries_of(content, ticks=False):
    return {piece.offset: piece for piece in pieces_of(content, ticks) if isinstance(piece, Entry)}


def blanked(content, pieces):
    rest = bytearray(content)
    for piece in pieces:
        rest[piece.offset : piece.offset + piece.length] = b" " * piece.length
    return bytes(rest)


def journal(content):
    pieces, entries = pieces_of(content), entries_of(content)
    # Every byte is accounted for, once.
    assert all(one.offset + one.length <= other.offset for one, other in zip(pieces, pieces[1:]))
    assert not blanked(content, pieces).replace(b"\xef\xbb\xbf", b"").strip()
    for entry in entries.values():
        assert content[entry.offset : entry.offset + entry.length] == entry.raw
        assert isinstance(json.loads(entry.body), dict) and parse_line(entry.offset, entry.raw)[0].raw == entry.raw
        assert entry.content_key() and (entry.time is None or format_seconds(entry.time))

    # Setting the damage aside neither hides an entry nor makes one, and neither does a delivery after that.
    clean = blanked(content, [piece for piece in pieces if isinstance(piece, Damage)])
    assert list(entries_of(clean)) == list(entries)
    for entry in list(entries.values())[:3]:
        assert set(entries_of(blanked(clean, [entry]))) == set(entries) - {entry.offset}

    # The quick path finds what parsing every line finds, and a tick covers its own stack and nothing else.
    found = scan(read_lines(io.BytesIO(content), len(content)), lambda entry: True)
    stacks = [item for item in found if isinstance(item, Stack)]
    assert sorted(offset for stack in stacks for offset in stack.offsets) == list(entries)
    for stack in stacks:
        assert {entries[offset].content_key() for offset in stack.offsets} == {stack.entry.content_key()}
        if len(stack.offsets) > 1 and TICK not in content:
            ticked = content[: stack.entry.offset] + TICK + content[stack.entry.offset + 1 :]
            assert set(entries_of(ticked, ticks=True)) == set(entries) - set(stack.offsets)


def ledger(content):
    try:
        first = Ledger("state", "serve:", content)
    except RecoveryError as error:
        assert b"state, line " in str(error).encode()
        return
    records = dict(first.records)
    rows = [row for row in content.removeprefix(b"\xef\xbb\xbf").split(b"\n") if row.strip()]
    assert sorted(first.content().split(b"\n")[:-1]) == sorted(rows)
    assert Ledger("state", "serve:", first.content()).records == records
    for name, record in records.items():
        first.put(name, Record.new("dispatching", attempt=record.next_attempt))
        json.dumps(record.describe(), ensure_ascii=False).encode()
    json.dumps(first.summary(), ensure_ascii=False).encode()
    assert Ledger("state", "serve:", first.content()).records == first.records
