"""What is read from each framework's failed message, and what a replay sends. The shapes follow their sources."""

import base64
import json
from typing import NamedTuple

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._queues.frameworks.registry import (
    FRAMEWORKS,
    NO_FRAMEWORK,
)
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.causes import cause_of
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.changes import Changes
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.exclusions import Exclusions
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.filters import Filters
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.job import Job, stamp
from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.summary import Summary
from ansible_collections.outage.recovery.plugins.module_utils._queues.messages.message import Message
from ansible_collections.outage.recovery.plugins.module_utils._queues.options import (
    ChangeOptions,
    FilterOptions,
    InfoOptions,
)
from tests.support.errors import PYTHON

TIME = "2020-01-05T12:00:00Z"
SECONDS = 1578225600
ORDER = b'{"order": 7}'
DOTNET_FRAMES = "   at Npgsql.NpgsqlCommand.Execute()\n   at Shop.Charge.Handle(Order order) in /src/Charge.cs:line 9"
DOTNET = f"System.TimeoutException: No answer for 7\n{DOTNET_FRAMES}"
DOTNET_CAUSE = "System.TimeoutException: No answer for <n> (at Shop.Charge.Handle)"
JAVA = """org.springframework.amqp.rabbit.support.ListenerExecutionFailedException: Listener threw exception
\tat org.springframework.amqp.rabbit.listener.AbstractMessageListenerContainer.invokeListener(Container.java:1)
Caused by: java.lang.IllegalStateException: No answer for 7
\tat com.shop.Charge.handle(Charge.java:9)
\t... 12 more
"""
RUBY_FRAMES = ["/app/vendor/gems/pg-1.5/lib/pg.rb:3:in `exec'", "/app/workers/charge.rb:9:in `work'"]
RUBY = {"error": "No answer for 7", "num_attempts": 6, "failed_at": "2020-01-05T13:00:00+01:00"}
RUBY.update(error_class="Timeout::Error", error_message="No answer for 7")
RUBY_CAUSE = "Timeout::Error: No answer for <n> (at charge.rb:work)"
KICKS = {**RUBY, "backtrace": RUBY_FRAMES, "properties": {"content_type": "application/json", "headers": {"a": "b"}}}
STAMP = "X-Message-Stamp-Symfony\\Component\\Messenger\\Stamp\\"
SERIALIZED = rb"O:36:\"Symfony\\Component\\Messenger\\Envelope\":2:{s:1:\"SentToFailureTransportStamp\";}"
CELERY = {"lang": "py", "task": "shop.charge", "id": "j1", "root_id": "j1", "eta": None, "argsrepr": "(7,)"}
CELERY_BODY = b'[[7], {}, {"callbacks": null, "errbacks": null, "chain": null, "chord": null}]'
DRAMATIQ = {"queue_name": "orders", "actor_name": "charge", "args": [7], "kwargs": {}, "message_id": "j1"}
DRAMATIQ.update(message_timestamp=SECONDS * 1000)
ENVELOPE = {"messageId": "j1", "messageType": ["urn:message:Shop:Order"], "message": {"order": 7}}
NSERVICEBUS = {"NServiceBus.MessageId": "j1", "NServiceBus.EnclosedMessageTypes": "Shop.Order, Shop"}
LARAVEL = {"uuid": "j1", "displayName": "App\\Jobs\\Charge", "data": {"command": "O:1:..."}, "id": "c1"}


def text(value):
    return json.dumps(value, separators=(",", ":")).encode()


def easynetq(properties, content=ORDER):
    wrapper = {"RoutingKey": "eu", "Exchange": "Shop.Order, Shop", "Queue": "orders", "Exception": DOTNET}
    wrapper.update(Message=content.decode(errors="replace"), DateTime="2020-01-05T12:00:00.5841863Z")
    wrapper.update(BasicProperties={"Type": "Shop.Order, Shop", "DeliveryMode": 2, **properties})
    return Message(text(wrapper), {}, {"type": "EasyNetQ.SystemMessages.Error, EasyNetQ"})


class Case(NamedTuple):
    failed: Message
    fresh: tuple  # The body, the headers without x-recovery, and the properties.
    id: str = None
    name: str = None
    cause: str = None
    time: str = None
    origin: str = None
    expires: str = None
    retries: int = None


EASYNETQ_READ = {"name": "Shop.Order, Shop", "cause": DOTNET_CAUSE, "time": TIME, "origin": "orders"}
EASYNETQ_FRESH = (ORDER, {"a": "b", "n": 3}, {"type": "Shop.Order, Shop", "delivery_mode": 2})
CASES = {
    "Celery": Case(
        Message(CELERY_BODY, {**CELERY, "retries": 3, "expires": "2020-01-05T12:00:00.250000+00:00"}, {}),
        (CELERY_BODY, {**CELERY, "retries": 0, "expires": None}, {}),
        *("j1", "shop.charge"),
        expires=TIME,
        retries=3,
    ),
    "Celery, from a client that sends few headers": Case(
        Message(CELERY_BODY, {"task": "shop.charge", "id": "j1"}, {}),
        (CELERY_BODY, {"task": "shop.charge", "id": "j1"}, {}),
        *("j1", "shop.charge"),
    ),
    "Celery, protocol 1": Case(
        Message(text({"task": "t", "id": "j1", "args": [7], "kwargs": {}, "retries": 2, "expires": TIME}), {}, {}),
        (text({"task": "t", "id": "j1", "args": [7], "kwargs": {}, "retries": 0, "expires": None}), {}, {}),
        *("j1", "t"),
        expires=TIME,
        retries=2,
    ),
    "Dramatiq or Remoulade": Case(
        Message(text({**DRAMATIQ, "options": {"retries": 21, "traceback": PYTHON, "max_age": 60000}}), {}, {}),
        (
            text(
                {
                    **DRAMATIQ,
                    "message_timestamp": 1_800_000_000_000,
                    "options": {"retries": 0, "traceback": PYTHON, "max_age": 60000},
                }
            ),
            *({}, {}),
        ),
        *("j1", "charge", "KeyError: <n> (at a.py:run)"),
        expires="2020-01-05T12:01:00Z",
        retries=21,
    ),
    "MassTransit": Case(
        Message(
            text({**ENVELOPE, "headers": {"MT-Redelivery-Count": 2}}),
            {
                "MT-Reason": "fault",
                "MT-Fault-ExceptionType": "System.TimeoutException",
                "MT-Fault-Message": "No answer for 7",
                "MT-Fault-StackTrace": DOTNET_FRAMES,
                "MT-Fault-Timestamp": "2020-01-05T12:00:00.5841863Z",
                "MT-Fault-MessageType": "Shop.Order",
                "MT-Fault-InputAddress": "rabbitmq://mq/shop%2Feu/orders?bind=true",
                "MT-Fault-RetryCount": 5,
                "MT-Redelivery-Count": 2,
                "MT-Host-MachineName": "web1",
                "MT-Host-ProcessId": 12,
                "MT-Activity-Id": "00-ab",
            },
            {"message_id": "j1"},
        ),
        (text({**ENVELOPE, "headers": {}}), {"MT-Activity-Id": "00-ab"}, {"message_id": "j1"}),
        *("j1", "Shop.Order", DOTNET_CAUSE, TIME, "orders"),
        retries=2,
    ),
    "MassTransit, skipped": Case(
        Message(text(ENVELOPE), {"MT-Reason": "dead-letter"}, {}),
        (text(ENVELOPE), {}, {}),
        *("j1", "urn:message:Shop:Order", "dead-letter"),
    ),
    "NServiceBus": Case(
        Message(
            ORDER,
            {
                **NSERVICEBUS,
                "NServiceBus.FailedQ": "orders",
                "NServiceBus.TimeOfFailure": "2020-01-05 12:00:00:000462 Z",
                "NServiceBus.Retries.Timestamp": "2020-01-05 11:59:00:000462 Z",
                "NServiceBus.ExceptionInfo.ExceptionType": "System.TimeoutException",
                "NServiceBus.ExceptionInfo.Message": "No answer for 7",
                "NServiceBus.ExceptionInfo.StackTrace": DOTNET,
                "NServiceBus.ExceptionInfo.HelpLink": None,
            },
            {"message_id": "j1", "type": "Shop.Order"},
        ),
        (ORDER, NSERVICEBUS, {"message_id": "j1", "type": "Shop.Order"}),
        *("j1", "Shop.Order", DOTNET_CAUSE, TIME, "orders"),
    ),
    "Spring AMQP": Case(
        Message(
            ORDER,
            {
                "__TypeId__": "com.shop.Order",
                "x-exception-message": "No answer for 7",
                "x-exception-stacktrace": JAVA,
                "x-original-exchange": "",
                "x-original-routingKey": "orders",
                "retry_count": 2,
            },
            {"message_id": "j1"},
        ),
        (ORDER, {"__TypeId__": "com.shop.Order"}, {"message_id": "j1"}),
        *("j1", "com.shop.Order", "java.lang.IllegalStateException: No answer for <n> (at com.shop.Charge.handle)"),
        retries=2,
    ),
    "Rebus": Case(
        Message(
            ORDER,
            {
                "rbs2-msg-id": "j1",
                "rbs2-msg-type": "Shop.Order, Shop",
                "rbs2-source-queue": "orders",
                "rbs2-delivery-count": "5",
                "rbs2-error-details": "2 unhandled exceptions: 1/5/2020 12:00:00 PM +00:00: System.Exception: First\r\n"
                f"   at Shop.Other.Handle()\r\n\r\n05.01.2020 13:00:01 +01:00: {DOTNET}",
            },
            {},
        ),
        (ORDER, {"rbs2-msg-id": "j1", "rbs2-msg-type": "Shop.Order, Shop"}, {}),
        *("j1", "Shop.Order, Shop", DOTNET_CAUSE, None, "orders"),
        retries=5,
    ),
    "EasyNetQ, with System.Text.Json": Case(
        easynetq({"Headers": {"a": {"Type": 14, "Value": "Yg=="}, "n": {"Type": 6, "Value": 3}}}),
        EASYNETQ_FRESH,
        **EASYNETQ_READ,
    ),
    "EasyNetQ, with Newtonsoft.Json": Case(
        easynetq({"Headers": {"a": "Yg==", "n": 3}, "Priority": 0, "PriorityPresent": False, "TypePresent": True}),
        EASYNETQ_FRESH,
        **EASYNETQ_READ,
    ),
    "Sneakers": Case(
        Message(
            text({**RUBY, "backtrace": ", ".join(RUBY_FRAMES), "payload": base64.encodebytes(b"\xff" * 99).decode()}),
            *({}, {"delivery_mode": 2}),
        ),
        (b"\xff" * 99, {}, {"delivery_mode": 2}),
        cause=RUBY_CAUSE,
        time=TIME,
    ),
    "Kicks": Case(
        Message(ORDER, {"retry_info": json.dumps(KICKS)}, {"content_type": "application/octet-stream"}),
        (ORDER, {"a": "b"}, {"content_type": "application/json"}),
        cause=RUBY_CAUSE,
        time=TIME,
    ),
    "Kicks, after a second failure": Case(
        Message(ORDER, {"retry_info": json.dumps([KICKS, ["error", "earlier"]])}, {}),
        (ORDER, {"a": "b"}, {"content_type": "application/json"}),
        cause=RUBY_CAUSE,
        time=TIME,
    ),
    "Symfony Messenger": Case(
        Message(
            ORDER,
            {
                "type": "App\\Order",
                STAMP + "BusNameStamp": '[{"busName":"default"}]',
                STAMP + "SentToFailureTransportStamp": '[{"originalReceiverName":"async"}]',
                STAMP + "DelayStamp": '[{"delay":1000},{"delay":0}]',
                STAMP + "RedeliveryStamp": json.dumps(
                    [{"retryCount": 1, "redeliveredAt": "2020-01-05T11:00:00+00:00"}, {"redeliveredAt": TIME}]
                ),
                STAMP + "ErrorDetailsStamp": json.dumps(
                    [
                        {
                            "exceptionClass": "RuntimeException",
                            "exceptionMessage": "No answer for 7",
                            "flattenException": {
                                "trace_as_string": "#0 /app/src/Charge.php(9): Api->send()\n#1 {main}"
                            },
                        }
                    ]
                ),
            },
            {},
        ),
        (ORDER, {"type": "App\\Order", STAMP + "BusNameStamp": '[{"busName":"default"}]'}, {}),
        *(None, "App\\Order", "RuntimeException: No answer for <n> (at Charge.php:Api->send)", TIME),
    ),
    "Symfony Messenger, serialized": Case(Message(SERIALIZED, {}, {}), None),
    "Symfony Messenger, serialized and in base64": Case(Message(base64.b64encode(SERIALIZED), {}, {}), None),
    "Laravel": Case(
        Message(text({**LARAVEL, "retryUntil": SECONDS}), {"laravel": {"attempts": 2}}, {"correlation_id": "c1"}),
        (text({**LARAVEL, "retryUntil": None}), {"laravel": {"attempts": 0}}, {"correlation_id": "c1"}),
        *("j1", "App\\Jobs\\Charge"),
        expires=TIME,
        retries=2,
    ),
}


def test_every_framework_has_a_case():
    assert {Job(case.failed).framework for case in CASES.values()} == set(FRAMEWORKS)


@pytest.mark.parametrize("name", CASES)
def test_what_is_read(name):
    case = CASES[name]
    job = Job(case.failed)
    origin = job.framework.origin and job.framework.origin(job.stored)
    assert job.framework.name == name.partition(",")[0]
    assert (job.id, job.name, job.error and cause_of(job.error)) == (case.id, case.name, case.cause)
    assert (stamp(job.failed_at), origin, stamp(job.expires_at)) == (case.time, case.origin, case.expires)


@pytest.mark.parametrize("name", CASES)
def test_what_a_replay_sends(name, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_800_000_000)
    case, renewing = CASES[name], ChangeOptions(refresh_timestamp=True)
    job = Job(case.failed)
    assert Exclusions(renewing).reason(job) == (None if case.fresh else "needs_application")
    if case.fresh:
        assert Exclusions(ChangeOptions()).reason(job) == ("expired" if case.expires else None)
        fresh = Changes(renewing, "run").apply(job, "orders", {})
        headers = dict(fresh.headers)
        tracking = headers.pop("x-recovery")
        assert (fresh.body, headers, fresh.properties) == case.fresh
        assert (tracking["replays"], tracking.get("before", {}).get("retries")) == (1, case.retries)


@pytest.mark.parametrize("headers", [{"task": "export"}, {"task": "export", "id": "7"}])
def test_a_header_called_task_does_not_make_a_celery_task(headers):
    job = Job(Message(ORDER, {**headers, "retries": 3, "expires": TIME}, {}))
    assert (job.framework, job.name, job.expires_at) == (NO_FRAMEWORK, "export", None)
    assert Changes(ChangeOptions(), None).apply(job, "orders", {}).headers["retries"] == 3


def test_a_binary_body_that_easynetq_has_destroyed_is_not_replayed():
    assert Exclusions(ChangeOptions()).reason(Job(easynetq({}, b"\xff\x00"))) == "not_wrapped"


def test_the_error_is_whole_and_has_each_part_once():
    errors = [Job(CASES[name].failed).error for name in ("MassTransit", "NServiceBus", "Rebus", "Spring AMQP")]
    assert errors == [DOTNET, DOTNET, DOTNET, JAVA]


@pytest.mark.parametrize(
    ("name", "pattern", "matches"),
    [
        ("MassTransit", "No answer for 7", True),
        ("MassTransit", "No answer for <n>", True),
        ("MassTransit", DOTNET_CAUSE, True),
        ("MassTransit", "*Charge.cs*", True),
        ("MassTransit", "No answer", False),
        ("Spring AMQP", "No answer*", True),
        ("Dramatiq or Remoulade", "KeyError: <n>", True),
        ("Dramatiq or Remoulade", "KeyError: <n> (at b.py:run)", False),
    ],
)
def test_error_match_takes_the_message_alone_and_a_cause_without_its_frame(name, pattern, matches):
    assert Filters(FilterOptions(error_match=pattern)).accept(Job(CASES[name].failed)) == matches


def test_the_report_gets_the_payload_out_of_its_wrapper_and_the_end_of_a_long_trace():
    wrapper = {**RUBY, "error": "x" * 5000 + " the end", "payload": base64.b64encode(ORDER).decode()}
    summary = Summary(InfoOptions(), "orders", most_items=1)
    summary.add(Job(Message(text(wrapper), {}, {})), replayable=True)
    (item,) = summary.items
    assert item["payload"].startswith('{"order": 7}\n\n{"error":')
    assert (item["error"][:14], item["error"][-7:], len(item["error"])) == ("Timeout::Error", "the end", 2005)
