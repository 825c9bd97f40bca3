"""Properties on the wire, and the formats that the collection keeps in a broker."""

import json

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._queues.messages import json_text
from ansible_collections.outage.recovery.plugins.module_utils._queues.runs.run import Run
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.options import Server
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.protocol.address import Address
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.protocol.delivery import Delivery
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.protocol.properties import parse_properties
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.server.routing import Binding, Exchange, Routing
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.storage import backup, format_1
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.storage.notes import parse_note
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.storage.run_log import (
    Outcome,
    RunLog,
    RunRecord,
)
from tests.fuzz import message as any_message
from tests.support.ansible import ROOT

# Types that a client library would change: a 16-bit number, a 32-bit float, bytes, a decimal.
HEADERS = [b"\1as\xff\xfe", b"\1bf\x3f\xc0\0\0", b"\1cx\0\0\0\2\xff\0", b"\1dD\2\0\0\0\x6e"]
SAMPLES = ROOT / "tests/samples"


def properties(*entries):
    table = b"".join(entries)
    return b"\x30\x00" + len(table).to_bytes(4, "big") + table + b"\2"


def test_headers_keep_their_types_when_another_is_added():
    parsed = parse_properties(properties(*HEADERS))
    assert parsed.headers == {"a": -2, "b": 1.5, "c": "\\xff\0", "d": 1.1}
    assert parsed.changed({**parsed.headers, "e": 1}, parsed.fields) == properties(
        *HEADERS, b"\1el" + (1).to_bytes(8, "big")
    )


def test_a_redelivery_has_the_same_fingerprint_and_another_header_has_not():
    count = b"\x10x-delivery-countl" + bytes(8)
    first, again, other = (
        Delivery(parse_properties(properties(*entries)), b"x", b"", b"").fingerprint()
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
    ("url", "management"),
    [
        ("amqp://ops@mq/", "http://mq:15672"),
        ("amqps://ops@[::1]/", "https://[::1]:15671"),
        ("amqp://ops@mq:5673/", None),
    ],
)
def test_the_management_api_is_looked_for_only_beside_a_standard_port(url, management):
    assert Address.of(Server(url=url)).usual_management_url == management


@pytest.mark.parametrize(
    ("pattern", "key", "matches"),
    [
        *[("#", key, True) for key in ("", "a", "a.b")],
        ("a.#", "a", True),
        ("a.*", "a", False),
        ("*.b.#.d", "a.b.d", True),
        ("#.#.#.x", "a." * 100 + "y", False),
        ("a", "a.b", False),
    ],
)
def test_topic_bindings(pattern, key, matches):
    routing = Routing({"x": Exchange("topic", None)}, [Binding("x", pattern, "q", True)])
    assert routing.reach("x", key) == ({"q"} if matches else set(), True)


def test_format_1_opens():
    stored, run = json.loads((SAMPLES / "rabbitmq-1/records.json").read_text(encoding="utf-8")), RunLog(None, Run("r"))
    format_1.convert_run(stored["run"], run)
    note = format_1.convert_note(stored["state"], "r")
    assert (run.left("work.XQ"), run.run.moved, run.run.canary.verdict) == (7, 3, "passed")
    assert (note.intent.parts[0].queue, note.done, note.returns) == ("work", ["fedcba9876543210fedc"], 1)
    queue, message = format_1.unwrap(Delivery(parse_properties(b"\0\0"), bytes.fromhex(stored["backup"]), b"", b""))
    assert (queue, message.wire.raw, message.body) == ("work.XQ", properties(*HEADERS), b"body")


def test_format_2_opens():
    stored = json.loads((SAMPLES / "rabbitmq-2/records.json").read_text(encoding="utf-8"))
    assert (RunRecord(**stored["run"]).covered, Outcome(**stored["outcome"]).sent) == ({"work.XQ": 2}, {"work": 2})
    assert parse_note(stored["note"]).intent.parts[0].members == [0, 1]
    messages = backup.unpack(bytes.fromhex(stored["backup"]))
    assert [(queue, message.body) for queue, message in messages] == [("work.XQ", b"a"), ("work.XQ", b"b")]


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
