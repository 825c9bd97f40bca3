"""What must hold of the reader of pgmq_import for any bytes at all."""

import io
import json

from ansible_collections.outage.recovery.plugins.module_utils._pgmq.files.export_file import BadLine, read_lines

WORDS = [
    *(b"\n", b"\r\n", b"\r", b" ", b"\0", b"\xff", b"\xc3", b"\xef\xbb\xbf", b"\x1e"),
    *(b"{", b"}", b"[", b"]", b":", b",", b'"', b"\\", b"NaN", b"-Infinity", b"1e5", b'"\\ud83d\\ude00"', b"null"),
    *(b'{"message": ', b'{"message": 1.50}', b'{"message": {"actor_name": "a", "message_id": 7}}\n', b', "headers": '),
    *(
        b'{"queue": "q", "message": "\xc3\xa9", "msg_id": 1, "enqueued_at": "2026-12-24T03:00:00Z"',
        b', "archived_at": ',
    ),
]


def outcome(content, chunk):
    try:
        return list(read_lines(io.BytesIO(content), "file", chunk))
    except BadLine as error:
        return str(error)


def check(content):
    lines = outcome(content, 1 << 20)
    # Where the file is cut into pieces makes no difference, not even to the words of an error.
    assert outcome(content, 1) == outcome(content, 7) == lines
    if isinstance(lines, str):
        assert lines.encode().startswith(b"file, line ")
        return
    # Nothing but what separates objects is passed over, and each object has its true line number.
    text, end = content.decode().replace("\r\n", "\n").replace("\r", "\n"), 0
    for line in lines:
        start = text.index("{", end)
        assert not text[end:start].strip(" \t\n,[]\ufeff\x1e") and text.startswith(line.text, start)
        assert line.number == text.count("\n", 0, start) + 1
        assert "message" in json.loads(line.text, parse_int=str)
        end = start + len(line.text)
    assert not text[end:].strip(" \t\n,[]\ufeff\x1e")
