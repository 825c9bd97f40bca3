"""What must hold of the readers for any bytes at all. Hypothesis checks it in the tests, atheris in `make fuzz`."""

import gzip
import io
import json
import math
from contextlib import suppress

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._common.times import format_seconds
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.documents import (
    read_objects,
    stray_commas,
)
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.entry import Entry
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.gzipped import (
    BrokenGzip,
    unpacked_chunks,
)
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.lines import (
    DELIVERED_MARK,
    read_lines,
    waiting_lines,
)
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.parsing import Damage, parse_line
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.scan import LineGroup, scan
from ansible_collections.outage.recovery.plugins.module_utils._ledger.ledger import Ledger
from ansible_collections.outage.recovery.plugins.module_utils._ledger.record import Record
from tests.fuzz import http_reply, import_file, journal_notes, message, webhooks

_BYTES = [b"\n", b"\r\n", b" ", b"\0", b"\xff", b"\xc3", b"\xef\xbb\xbf", b"\xc2\xa0"]
# What the fuzzers build their input from.
WORDS = {
    **webhooks.WORDS,
    "pgmq_export": import_file.WORDS,
    "rabbitmq_message": message.WORDS,
    "journal": [
        *_BYTES,
        *(
            b"{",
            b"}",
            b"[",
            b"]",
            b":",
            b",",
            b'"',
            b"\\",
            b"#",
            b"{}",
            b'{"a": ',
            b"NaN",
            b'"\\ud800"',
            DELIVERED_MARK,
        ),
        *(b'{"ts": "2026-12-24T03:00:0%d+00:00", "a": 1}\n' % second for second in range(3)),
        *(b'"ts": "2026-12-24T03:00:00', b'"t\\u0073": "', b'{"dir": "d", "mode": "m", "ts": "x", "wing": "w"}'),
        *(b'{"hookd": 1, "id": "i", "ts": "9999-12-31T23:59:59-23:00", "body": "{}"', b'"key": "k"'),
    ],
    "document": [
        *_BYTES,
        *(
            b"{",
            b"}",
            b"[",
            b"]",
            b":",
            b",",
            b'"',
            b"\\",
            b"{}",
            b'{"a": ',
            b"1",
            b"[I",
            b"//",
            b'\n{"a": [1, {"b": "]"}]}',
        ),
    ],
    "notes": journal_notes.NOTE_WORDS,
    "file_name": journal_notes.NAME_WORDS,
    "reply": http_reply.WORDS,
    "gzipped": [b"\x1f\x8b\x08", bytes(4), b"\x03\x00", b"\xff", gzip.compress(b'{"a": 1}\n', mtime=0)],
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

    # The quick path finds what parsing every line finds, and a tick covers its own group and nothing else.
    found = scan(read_lines(io.BytesIO(content), len(content)), lambda entry: True)
    groups = [item for item in found if isinstance(item, LineGroup)]
    assert sorted(offset for group in groups for offset in group.offsets) == list(entries)
    for group in groups:
        assert {entries[offset].content_key() for offset in group.offsets} == {group.entry.content_key()}
        if len(group.offsets) > 1 and DELIVERED_MARK not in content:
            ticked = content[: group.entry.offset] + DELIVERED_MARK + content[group.entry.offset + 1 :]
            assert set(entries_of(ticked, ticks=True)) == set(entries) - set(group.offsets)


def objects_of(content):
    items = read_objects(io.BytesIO(content), len(content))
    return [
        piece for offset, item in items for piece in (parse_line(offset, item) if isinstance(item, bytes) else [item])
    ]


def swept(content):
    commas = stray_commas(io.BytesIO(content), len(content), math.inf)
    return blanked(content, [Damage(offset, 1, "") for offset in commas])


def document(content):
    pieces = objects_of(content)
    entries = [piece for piece in pieces if isinstance(piece, Entry)]
    # Every byte but punctuation is accounted for, once.
    assert all(one.offset + one.length <= other.offset for one, other in zip(pieces, pieces[1:]))
    assert not blanked(content, pieces).replace(b"\xef\xbb\xbf", b"").strip(b"[], \t\r\n")
    for entry in entries:
        assert json.dumps(json.loads(content[entry.offset : entry.offset + entry.length])) == json.dumps(
            json.loads(entry.raw)
        )
        assert b"\n" not in entry.raw

    # Neither setting the damage aside, nor a delivery, nor tidying after it hides an entry or makes one.
    clean = blanked(content, [piece for piece in pieces if isinstance(piece, Damage)])
    for gone in (entries[:0], entries[:1], entries[1:]):
        left = [entry.offset for entry in entries if entry not in gone]
        for after in (blanked(clean, gone), swept(blanked(clean, gone))):
            assert [piece.offset for piece in objects_of(after)] == left

    # An array of objects gives its members, and stays an array when some are gone.
    try:
        members = json.loads(content.decode())
    except (ValueError, RecursionError):
        return
    if isinstance(members, list) and all(isinstance(member, dict) for member in members) and len(content) < 400:
        assert len(entries) == len(members)
        assert json.dumps(json.loads(swept(blanked(content, entries[::2])))) == json.dumps(members[1::2])


def gzipped(content):
    """Any fault is the one that callers expect, and a cut is never taken for the end."""
    with suppress(BrokenGzip):
        b"".join(unpacked_chunks(io.BytesIO(content), "name"))
    packed = gzip.compress(content, mtime=0)
    assert b"".join(unpacked_chunks(io.BytesIO(packed), "name")) == content
    try:
        b"".join(unpacked_chunks(io.BytesIO(packed[: 3 + sum(content) % (len(packed) - 3)]), "name"))
    except BrokenGzip:
        return
    raise AssertionError("a cut file was read")


def ledger(content):
    try:
        first = Ledger("state", "serve:", content)
    except RecoveryError as error:
        assert b"state, line " in str(error).encode()
        return
    records = dict(first.records)
    rows = [row for row in content.removeprefix(b"\xef\xbb\xbf").split(b"\n") if row.strip()]
    assert sorted(b"".join(first.lines()).split(b"\n")[:-1]) == sorted(rows)
    assert Ledger("state", "serve:", b"".join(first.lines())).records == records
    for name, record in records.items():
        first.put(name, Record.new("dispatching", attempt=record.next_attempt))
        json.dumps(record.describe(), ensure_ascii=False).encode()
    json.dumps(first.summary(), ensure_ascii=False).encode()
    assert Ledger("state", "serve:", b"".join(first.lines())).records == first.records


pgmq_export, rabbitmq_message, reply = import_file.check, message.check, http_reply.check
notes, file_name = journal_notes.notes, journal_notes.file_name
webhook_proof, stored_webhook, recent_ids = webhooks.webhook_proof, webhooks.stored_webhook, webhooks.recent_ids
