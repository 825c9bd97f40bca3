"""What must hold for any message at all: a table of headers, SEPARATOR, and a body."""

import json
from contextlib import suppress

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._queues.export import content_of
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.changes import Changes
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.exclusions import Exclusions
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.filters import Filters
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.repeats import job_key
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.summary import Summary
from ansible_collections.outage.recovery.plugins.module_utils._queues.messages import json_text
from ansible_collections.outage.recovery.plugins.module_utils._queues.options import (
    ChangeOptions,
    FilterOptions,
    InfoOptions,
)
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.finding.layout import FailureQueue, Layout
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.protocol.dead_letter import DeadLetter
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.protocol.delivery import Delivery
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.protocol.properties import (
    encode,
    parse_properties,
)
from ansible_collections.outage.recovery.plugins.module_utils._rabbitmq.storage import backup, format_1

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
    *(b"\x0aretry_info" + encode('{"error": 1, "properties": {"headers": {"x-death": [{"queue": "q"}]}}}'),),
    *(b"\x09MT-Reason" + encode("fault"), b"\x15MT-Fault-InputAddress" + encode("a://[/?queue=%ff")),
    *(b"\7laravel" + encode({"attempts": 2}), b"\7expires" + encode("2026-12-24"), b"\2id" + encode("1")),
    *(b"\x15x-original-routingKey" + encode("k"), b"\x13x-original-exchange" + encode("outage.recovery.to.q")),
    b'{"error": 1, "num_attempts": 1, "failed_at": 1e999, "payload": "YQ==", "properties": {"priority": 999}}',
]
_ASKED = {
    "actor_names": ["a"],
    "message_ids": ["1"],
    "match": {"a": [1]},
    "header_match": {"a": 1},
    "error_match": "N*",
    "search": "a",
    "cause_ids": ["a"],
    "died_after": "1h",
}
_FILTERS = [Filters(FilterOptions(**{name: value})) for name, value in _ASKED.items()]


def _strict(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text.encode(), parse_constant=refuse, parse_int=str)


def check(content):
    table, dummy, body = content.partition(SEPARATOR)
    with suppress(RecoveryError):
        backup.unpack(content)
    format_1.unwrap(Delivery(parse_properties(b"\0\0"), b"outage.recovery backup 1\n" + content, b"", b""))
    for raw in (b"\x30\0" + len(table).to_bytes(4, "big") + table + b"\2", table):
        try:
            properties = parse_properties(raw)
        except RecoveryError:
            continue
        _check_message(Delivery(properties, body, b"", b"q"))


def _check_message(message):
    # A backup gives the same message back.
    ((queue, again),) = backup.unpack(backup.pack([("work.XQ", message)]))
    assert (queue, again.body, again.wire.raw) == ("work.XQ", message.body, message.wire.raw)

    # It can be placed, filtered, described and exported.
    job = DeadLetter(message)
    job_key(job, Layout().origin(job, FailureQueue("work.XQ", ["work"])).queue)
    summary = Summary(
        InfoOptions(group_by=["actor_name", "options.retries", "headers.a"], samples=1, payloads=True), "q", 1
    )
    summary.add(job, True)
    _strict(json.dumps([summary.as_result(), summary.items], ensure_ascii=False))
    _strict(json_text.dumps(content_of(job)))
    assert all(filters.accept(job) in (True, False) for filters in _FILTERS)

    # A replay changes only what was asked for, and counts on.
    plain = Changes(ChangeOptions(reset_retries=False), "r").apply(job, "q", {})
    assert plain.body == job.message.body or job.framework.queue_name
    for patch in (None, {"kwargs": {"a": None}}):
        options = ChangeOptions(track=True, patch=patch, refresh_timestamp=True)
        if Exclusions(options).reason(job) is None:
            fresh = Changes(options, "r").apply(job, "q", {})
            copy = Delivery(
                parse_properties(message.wire.changed(fresh.headers, fresh.properties)), fresh.body, b"", b""
            )
            assert copy.headers["x-recovery"]["replays"] == job.replays + 1
            assert (copy.payload is json_text.NOT_JSON) == (job.message.payload is json_text.NOT_JSON)
            if job.framework.name == "none":
                kept = {name: value for name, value in message.wire.table.items() if name != b"x-recovery"}
                assert kept.items() <= copy.wire.table.items()
