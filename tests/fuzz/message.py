"""What must hold for any message at all: a table of headers, SEPARATOR, and a body."""

import json
from contextlib import suppress

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq import backup, json_text
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.export import content_of
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.filters import Filters
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.message import Message
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.options import FILTERS
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.properties import encode, parse_properties
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.rewrite import Rewrite
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.summary import Summary

SEPARATOR = b"\n\n"
_DEATH = encode({"queue": "work", "reason": "rejected", "count": 1, "time": 1798081200})
_JOB = SEPARATOR + b'{"actor_name": "a", "queue_name": "q", "options": {"retries": 2, '
WORDS = [
    *(SEPARATOR, b"\0", b"\xff", b"\0\0\0\1", b"\1aF", b"\1aA", b"\1aS\0\0\0\1\xff", b"\1aD\xff\0\0\0\1", b"\1aV"),
    *(b"\1ad\x7f\xf8" + bytes(6), b"\2CCA\0\0\0\0", b"\4task" + encode("t"), b"\7retries" + encode(3)),
    *(b"\5error" + encode("No order 17"), b"\7x-deathA" + len(_DEATH).to_bytes(4, "big") + _DEATH),
    b"\x0ax-recovery" + encode({"replays": 2**63 - 1}),
    *(b"{", b"}", b"[", b"]", b":", b",", b'"', b"NaN", b"1.10", b"1e999", b'"\\ud800"', b"[" * 300, b"]" * 300),
    *(_JOB, b'"a": 1}}', b'"traceback": "Traceback\\n\\ud800"}}', SEPARATOR + b"[[1], {}, {}]"),
    *(b'"x-recovery": {"replays": 99999999999999999999}}}', b'"x-recovery": {"first_failed_at": "\\ud800"}}}'),
]
_PLAIN = {"patch": None, "reset_retries": False, "track": False, "max_replays": None, "run_id": "r"}
_ASKED = {
    "actor_names": ["a"],
    "message_ids": ["1"],
    "match": {"a": [1]},
    "header_match": {"a": 1},
    "error_match": "N*",
}
_FILTERS = [Filters({**dict.fromkeys(FILTERS), name: value}, {}) for name, value in _ASKED.items()]


def _strict(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text.encode(), parse_constant=refuse, parse_int=str)


def check(content):
    table, dummy, body = content.partition(SEPARATOR)
    with suppress(RecoveryError):
        backup.unwrap(Message(1, False, parse_properties(b"\0\0"), b"outage.recovery backup 1\n" + content))
    for raw in (b"\x30\0" + len(table).to_bytes(4, "big") + table + b"\2", table):
        try:
            properties = parse_properties(raw)
        except RecoveryError:
            continue
        _check_message(Message(1, False, properties, body))


def _check_message(message):
    # A backup gives the same message back.
    queue, again = backup.unwrap(Message(1, False, message.properties, backup.wrap(message, "work.XQ")))
    assert (queue, again.fingerprint(), again.properties.raw) == (
        "work.XQ",
        message.fingerprint(),
        message.properties.raw,
    )

    # It can be filtered, described and exported.
    summary = Summary(["actor_name", "options.retries", "headers.a"], 1, True)
    summary.add(message)
    _strict(json.dumps([summary.samples, summary.causes, [*map(list, summary.groups.values())]], ensure_ascii=False))
    _strict(json_text.dumps(content_of(message)))
    assert all(filters.accept(message) in (True, False) for filters in _FILTERS)

    # A replay changes only what was asked for, and counts on.
    plain = Rewrite(_PLAIN)
    assert plain.properties(message) == message.properties.raw
    assert plain.body(message, "q") == message.body or message.field("queue_name") != "q"
    for patch in (None, {"kwargs": {"a": None}}):
        rewrite = Rewrite({**_PLAIN, "reset_retries": True, "track": True, "patch": patch})
        if rewrite.can_patch(message):
            copy = Message(1, False, parse_properties(rewrite.properties(message)), rewrite.body(message, "q"))
            assert copy.replays == message.replays + 1 or message.replays > 2**60
            assert (copy.payload is json_text.NOT_JSON) == (message.payload is json_text.NOT_JSON)
            kept = {
                name: value
                for name, value in message.properties.table.items()
                if name not in (b"retries", b"x-recovery")
            }
            assert kept.items() <= copy.properties.table.items()
