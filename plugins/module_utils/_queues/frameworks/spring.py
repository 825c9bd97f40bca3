"""Spring AMQP's RepublishMessageRecoverer and Spring Cloud Stream, for Java.

They record the exchange and the routing key, and not the queue. The recoverer makes the key of the next failure from
the key that a message arrives with, so a replay under another key would lose that failure.
"""

from __future__ import annotations

from .framework import Framework, has_header, header, text_at

SPRING = Framework(
    "Spring AMQP",
    has_header("x-exception-stacktrace", "x-exception-message", "x-original-routingKey"),
    job_name=(header("__TypeId__"),),
    failure_queues=("{}.dlq",),
    exchange=(header("x-original-exchange"),),
    routing_key=(header("x-original-routingKey"),),
    error=(header("x-exception-message"),),
    error_trace=text_at(header("x-exception-stacktrace")),
    failure_headers=("x-exception-", "x-original-exchange", "x-original-routingKey"),
    retry_marks=(header("retry_count"), header("retry-count")),
)
