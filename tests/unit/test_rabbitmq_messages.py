"""Properties on the wire, and the formats that the collection keeps in a broker."""

import json

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq import backup, json_text
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.causes import cause_of
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.message import Message
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.properties import parse_properties
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.runs import Run
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.source_state import SourceState
from tests.fuzz import message as any_message
from tests.support.ansible import ROOT

# Types that a client library would change: a 16-bit number, a 32-bit float, bytes, a decimal.
HEADERS = [b"\1as\xff\xfe", b"\1bf\x3f\xc0\0\0", b"\1cx\0\0\0\2\xff\0", b"\1dD\2\0\0\0\x6e"]
SAMPLES = ROOT / "tests/samples/rabbitmq-1"


def properties(*entries):
    table = b"".join(entries)
    return b"\x30\x00" + len(table).to_bytes(4, "big") + table + b"\2"


def test_headers_keep_their_types_when_another_is_added():
    parsed = parse_properties(properties(*HEADERS))
    assert parsed.headers == {"a": -2, "b": 1.5, "c": "\\xff\0", "d": 1.1}
    assert parsed.with_headers({"e": 1}) == properties(*HEADERS, b"\1el" + (1).to_bytes(8, "big"))


def test_a_redelivery_has_the_same_fingerprint_and_another_header_has_not():
    count = b"\x10x-delivery-countl" + bytes(8)
    first, again, other = (
        Message(1, False, parse_properties(properties(*entries)), b"x").fingerprint()
        for entries in (HEADERS, [count, *HEADERS[::-1]], HEADERS[1:])
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("before", "patch", "after"),
    [
        ('{"a":{"b":1.10}}', {"a": {"c": None, "d": 2}}, '{"a":{"b":1.10,"d":2}}'),
        ('{"a":[1,2],"b":1}', {"a": [3], "b": None}, '{"a":[3]}'),
        ('{"a":1}', {"a": {"b": {"c": None}}}, '{"a":{"b":{}}}'),
    ],
)
def test_merge_patch(before, patch, after):
    assert json_text.dumps(json_text.merge_patch(json_text.loads(before.encode()), patch)) == after


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("S3Error: no key 10.0.0.1:9000/a1", "S3Error: no key <n>"),
        ("No  customer cus_NffrFeUfNV for a.b@example.org", "No customer <n> for <n>"),
        ('Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 7\n', "KeyError: <n>"),
    ],
)
def test_one_fault_is_one_cause(error, cause):
    assert cause_of(error) == cause


def test_format_1_opens():
    stored = json.loads((SAMPLES / "records.json").read_text(encoding="utf-8"))
    assert (Run(**stored["run"]).left, SourceState.of(stored["state"]).sent[0].queue) == ({"work.XQ": 7}, "work")
    wrapper = Message(1, False, parse_properties(b"\0\0"), bytes.fromhex(stored["backup"]))
    queue, message = backup.unwrap(wrapper)
    assert (queue, message.properties.raw, message.body) == ("work.XQ", properties(*HEADERS), b"body")


def nested_arrays(depth):
    value = b"V"
    for dummy in range(depth):
        value = b"A" + len(value).to_bytes(4, "big") + value
    return value


@pytest.mark.parametrize(
    ("headers", "options"),
    [
        (b"", b'"x-recovery": {"replays": 99999999999999999999, "first_failed_at": "\\ud800"}'),
        (b"", b'"a": ' + b"[" * 600 + b"1.5" + b"]" * 600),
        (b"\1a" + nested_arrays(1200), b'"a": 1'),
        (b"\1ad\x7f\xf8" + bytes(6), b'"a": NaN'),
    ],
    ids=["foreign tracking", "deep body", "deep header", "not a number"],
)
def test_an_odd_message_stops_no_task(headers, options):
    any_message.check(headers + any_message.SEPARATOR + b'{"actor_name": "a", "options": {%s}}' % options)
