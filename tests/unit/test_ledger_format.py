import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._ledger.codec import compose, decompose
from ansible_collections.outage.recovery.plugins.module_utils._ledger.ledger import Ledger
from ansible_collections.outage.recovery.plugins.module_utils._ledger.record import STATES, Record
from tests.support.stores import SAMPLES

SAMPLE = (SAMPLES / "ledger/state").read_bytes()
TRICKY = st.sampled_from(["%", "|", "\n", "\r", "%25", "%7C", "%0A", "%0D", "%41", "25", "7C", " ", "\u2028"])
TEXT = st.lists(TRICKY | st.text(max_size=3)).map("".join)


def parse(content):
    return Ledger("state", "serve:", content)


@given(st.lists(TEXT, min_size=1))
def test_any_fields_round_trip_on_one_line(fields):
    assert decompose(compose(*fields)) == fields
    assert not set(compose(*fields)) & {"\n", "\r"}


def test_it_is_not_url_quoting():
    assert decompose("%41|%7c||%2541") == ["%41", "%7c", "", "%41"]


@given(st.sets(TEXT.filter(lambda text: "\0" not in text), max_size=5))
def test_any_ids_survive_a_save_in_bytewise_order(ids):
    ledger = parse(b"")
    for name in ids:
        ledger.put(name, Record.new("queued"))
    assert set(parse(b"".join(ledger.lines())).records) == ids
    keys = [decompose(row.decode())[0].encode() for row in b"".join(ledger.lines()).split(b"\n")[:-1]]
    assert keys == sorted(keys)


def test_a_record_is_escaped_twice():
    ledger = parse(b"")
    ledger.put("a1", Record("uncertain", "2026-09-11T11:01:10Z", ("attempt=1", "rc=7")))
    assert b"".join(ledger.lines()) == b"serve:a1|uncertain%7C2026-09-11T11:01:10Z%7Cattempt=1%7Crc=7\n"


def test_rows_that_were_not_changed_keep_their_bytes():
    content = b"bus:\xff|%41%7c|\t |\r\nfail:x|50%\n" + b"serve:a|queued%7C2026-12-24T03:00:00Z%7Cnew=field\n"
    ledger = parse(content)
    ledger.put("b", Record("cc", "S"))
    assert b"".join(ledger.lines()) == content + b"serve:b|cc%7CS\n"


@pytest.mark.parametrize(
    "saved",
    [SAMPLE.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + SAMPLE, SAMPLE.rstrip(), SAMPLE.replace(b"\n", b" \n \n")],
)
def test_an_editor_changes_no_record(saved):
    assert parse(saved).records == parse(SAMPLE).records


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        (b"a|b|c", "3 fields"),
        (b"a|b\rc|d\r", "lines end in CR"),
        (b"lonely", "1 field"),
        (b"|b", "key is empty"),
        (b"queue:next|13", "occurs twice"),
        (b"serve:x|queued|2026-12-24T03:00:00Z|attempt=1", "4 fields"),
        (b"serve:x|sent%7C2026-12-24T03:00:00Z", "known state"),
        (b"serve:x|queued", "a stamp"),
        (b"serve:x|queued%7C24/12/2026", "stamp"),
        (b"serve:x|queued%7C2026-13-24T03:00:00Z", "stamp"),
        (b"  serve:x|uncertain%7C2026-12-24T03:00:00Z", "white space"),
        (b"\xef\xbb\xbfserve:x|uncertain%7C2026-12-24T03:00:00Z", "byte-order mark"),
        ("a|b".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_bad_row_is_an_error_with_its_line(row, problem):
    with pytest.raises(RecoveryError, match=f"line 10: .*{problem}"):
        parse(SAMPLE + row)


def test_notes_are_found_in_any_order_and_a_missing_attempt_is_the_first():
    assert Record.parse("uncertain|2026-12-24T03:00:00Z|x|rc=-1|attempt=3").describe()["attempt"] == 3
    assert Record.parse("uncertain|2026-12-24T03:00:00Z|rc=-1").describe()["attempt"] == 1
    assert Record.parse("uncertain|2026-12-24T03:00:00Z|rc=-1").describe()["rc"] == -1


STAMPS = st.sampled_from(["2026-12-24T03:00:00Z", "2026-12-24T02:00:00Z"])
RECORDS = st.builds(Record, st.sampled_from(STATES), STAMPS, st.sampled_from([(), ("attempt=2",), ("\0cc|",)]))


@given(st.lists(st.tuples(st.sampled_from(["", "a", "a0", "a|", "50%", "é"]), st.none() | RECORDS, st.booleans())))
def test_a_ledger_behaves_as_a_dictionary(steps):
    ledger, model = parse(b"sa|cc%7Cx\nt|queued%7Cx\n"), {}
    for name, record, reload in steps:
        ledger.put(name, record)
        model = {key: value for key, value in {**model, name: record}.items() if value}
        assert ledger.records.get(name) == record
        ledger = parse(b"".join(ledger.lines())) if reload else ledger
    assert ledger.records == model
    undelivered = [name for state in ("uncertain", "dispatching", "queued") for name in ledger.ids(state)]
    assert ledger.ids_to_follow_up() == [
        name for name in undelivered if model[name].attempted or name == undelivered[-1]
    ]
    for state in STATES:
        ids = [name for stamp, name in sorted((r.stamp, name) for name, r in model.items() if r.state == state)]
        assert (ledger.ids(state), ledger.ids(state, most=1), ledger.counts()[state]) == (ids, ids[:1], len(ids))


def test_two_spellings_of_one_key_are_a_repeat():
    with pytest.raises(RecoveryError, match=r"line 3: the key '50%' occurs twice"):
        parse(b"50%|a\nz|b\n50%25|c\n")
