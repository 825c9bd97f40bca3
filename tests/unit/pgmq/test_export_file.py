import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.outage.recovery.plugins.module_utils._pgmq.files import export_file
from tests.fuzz import import_file
from tests.support.stores import SAMPLES

SAMPLE = (SAMPLES / "pgmq_export/failed.jsonl").read_text(encoding="utf-8")
OBJECTS = [json.loads(line) for line in SAMPLE.splitlines()]
PRETTY = "\n".join(json.dumps(each, indent=2) for each in OBJECTS)


def read(content, chunk=5):
    return list(export_file.read_lines(io.BytesIO(content), "f", chunk))


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.rstrip(),
        "\ufeff" + SAMPLE.replace("\n", "\r\n\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.replace("\n", "\n\ufeff"),
        "\x1e" + SAMPLE.replace("\n", "\n\x1e"),
        PRETTY,
        json.dumps(OBJECTS),
        json.dumps(OBJECTS, indent="\t", sort_keys=True),
    ],
    ids=["no-end", "windows", "cr", "joined", "seq", "pretty", "array", "pretty-array"],
)
def test_however_it_is_saved_it_says_the_same(saved):
    lines = read(saved.encode())
    assert [json.loads(line.text) for line in lines] == OBJECTS
    assert [line[2:] for line in lines] == [line[2:] for line in read(SAMPLE.encode())]
    assert [(line.original.msg_id, line.job, line.has_headers) for line in lines] == [
        (1, "job-1", True),
        (2, None, False),
        (3, None, False),
    ]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (b'{"message": {"a": 1}\n{"message": 3}', "Expecting ',' delimiter on line 3, column 1"),
        (b'{"message": "cut', "Unterminated string at character 13"),
        (b'{"message": NaN}', "NaN is not valid JSON"),
        (b'{"message": {"a": 1, "a": 2}}', "the key 'a' twice"),
        (b'{"message": {}, "amount": 5}', "'amount' is outside `message`"),
        (b'{"amount": 5}', "no `message`"),
        (b'{"message": "Zo\xeb"}', "not UTF-8"),
        ('{"message": 1}'.encode("utf-16"), "not UTF-8"),
        (b'[{"message": 1},', "has no end"),
        (b'"text"', "where an object should start"),
        (b'{"message": 1, "queue": 7}', "`queue` is not a name"),
        (b'{"message": 1, "queue": "q", "msg_id": 1e3, "enqueued_at": "2026-12-24"}', "`msg_id` is not"),
        (b'{"message": 1, "queue": "q", "msg_id": 1, "enqueued_at": 5}', "not the time"),
        (b'{"message": ' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named(second, words):
    with pytest.raises(export_file.BadLine, match=r"^f, line 2: ") as raised:
        read(b'{"message": 1}\n' + second)
    assert words in str(raised.value)


def test_an_endless_object_is_refused_at_the_limit(monkeypatch):
    monkeypatch.setattr(export_file, "LONGEST_LINE", 1000)
    assert len(read(b'{"message": "' + b"x" * 985 + b'"}')) == 1
    with pytest.raises(export_file.BadLine, match="limit of 1000"):
        read(b'{"message": "' + b"x" * 986 + b'"}')


@settings(max_examples=500)
@given(st.lists(st.sampled_from(import_file.WORDS) | st.binary(max_size=2), max_size=12))
def test_any_bytes(words):
    import_file.check(b"".join(words))
