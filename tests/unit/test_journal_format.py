import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.entry import Entry, envelope_line
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.lines import LINE_LIMIT, read_lines
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.parsing import Damage, parse_line
from ansible_collections.outage.recovery.plugins.module_utils._journal.formats.scan import scan
from tests.support.stores import line, mine

A, B = line(mine("a")).strip(), line(mine("é\u2028b")).strip()
VALUES = st.recursive(
    st.none() | st.integers() | st.text(max_size=5) | st.sampled_from(['{"', "}", '{"a": 1}']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["ts", "a", "{"]), inner, max_size=3),
    max_leaves=8,
)
ENTRIES = st.builds(lambda extra: line(mine("x", extra=extra)), VALUES)


def split(raw):
    """Entries as their bytes, damage as (reason, bytes)."""
    return [
        piece.raw if isinstance(piece, Entry) else (piece.reason, raw[piece.offset : piece.offset + piece.length])
        for piece in parse_line(0, raw)
    ]


@pytest.mark.parametrize(
    ("raw", "pieces"),
    [
        (B + b"\n", [B]),
        (b"\xef\xbb\xbf" + A + b"\r\n", [A]),
        (b" \t\r\n", []),
        (A + B, [A, B]),
        (A[:20] + B, [("torn or not JSON", A[:20]), B]),
        (A + B[:20], [A, ("torn or not JSON", B[:20])]),
        (B[:15] + A, [("torn or not UTF-8", B[:15]), A]),
        (b"\0\0" + A, [("NUL bytes", b"\0\0"), A]),
        (A + b"\0" + A[:9] + b"\0" + B, [A, ("torn or not JSON", b"\0" + A[:9] + b"\0"), B]),
        (b'{"a": "\xff"}', [("not UTF-8", b'{"a": "\xff"}')]),
        (b"[" + A + b"]", [("JSON that is no object", b"[" + A + b"]")]),
        (b"42", [("JSON that is no object", b"42")]),
        (b'{"a": [' + A + b', {"x": 1}, {', [("torn or not JSON", b'{"a": [' + A + b', {"x": 1}, {')]),
        (b'{"ts": "03:{"n": 1}', [("torn or not JSON", b'{"ts": "03:'), b'{"n": 1}']),
        (b'{"a": 1, {"n": 1}', [("torn or not JSON", b'{"a": 1,'), b'{"n": 1}']),
        (b'\0"a": {"n": 1}}', [("torn or not JSON", b'\0"a": {"n": 1}}')]),
        (b"# " + A, [("commented out", b"# " + A)]),
        (A + b",", [A, ("torn or not JSON", b",")]),
        (b'{"event": {"ts": "x"}', [("torn or not JSON", b'{"event": {"ts": "x"}')]),
        (b'{"event": {"event": 1, "ts": "x"}', [("torn or not JSON", b'{"event":'), b'{"event": 1, "ts": "x"}']),
    ],
)
def test_a_line_splits_into_entries_and_damage(raw, pieces):
    assert split(raw) == pieces


@given(ENTRIES, ENTRIES, st.data())
def test_wherever_an_entry_is_torn_the_next_is_found_and_nothing_is_invented(torn, whole, data):
    cut = data.draw(st.integers(1, len(torn) - 2))
    assert [piece for piece in split(torn[:cut] + whole) if isinstance(piece, bytes)] == [whole.strip()]


@pytest.mark.parametrize("depth", [201, 100_000])
def test_deep_nesting_is_damage(depth):
    (piece,) = parse_line(0, b'{"a":' * depth + b"1" + b"}" * depth)
    assert isinstance(piece, Damage)


def test_an_envelope_gives_back_its_body_untouched():
    body = '{ "z": 1.10,\n"ts": "mine", "é": 1e400 }'
    (entry,) = parse_line(0, envelope_line("id1", "2026-12-24T03:00:00Z", body, "key"))
    assert (entry.body, entry.id, entry.caller_key, entry.time) == (body.encode(), "id1", "key", 1798081200)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b""])
@pytest.mark.parametrize("excess", [0, 1, 2, 3])
def test_the_line_limit_is_exact_with_any_line_ending(ending, excess):
    raw = json.dumps({"a": "x" * (LINE_LIMIT - 9 + excess)}).encode() + ending
    ((dummy, found),) = read_lines(io.BytesIO(raw), len(raw))
    assert isinstance(found, Damage) if excess else found == raw


def test_offsets_beyond_four_gigabytes():
    (stack,) = scan([(0, A + b"\n"), (5 << 30, A + b"\n")], lambda entry: True)
    assert list(stack.offsets) == [0, 5 << 30]


def test_a_long_line_is_skipped_without_being_held(tmp_path):
    path = tmp_path / "long"
    path.write_bytes(b"x" * (10 * LINE_LIMIT) + b"\n" + bytes(3 * LINE_LIMIT - 9) + A + b"\n")
    tracemalloc.start()
    with path.open("rb") as stream:
        found = [item if isinstance(item, Damage) else item.strip(b"\0") for dummy, item in read_lines(stream, 1 << 40)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [item for item in found if item] == [Damage(0, 10 * LINE_LIMIT, "longer than 4 MiB"), A + b"\n"]
    assert peak < 5 * LINE_LIMIT
