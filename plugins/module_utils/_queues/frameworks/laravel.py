"""Laravel's queues, for PHP, through the driver laravel-queue-rabbitmq with `reroute_failed`."""

from __future__ import annotations

from .framework import Framework, body, has_header, header, prop

LARAVEL = Framework(
    "Laravel",
    has_header("laravel"),
    job_id=(body("uuid"), body("id"), prop("correlation_id")),
    job_name=(body("displayName"),),
    content=(body("data"),),
    failure_queues=("{}.failed",),
    retries=(header("laravel", "attempts"),),
    expires=body("retryUntil"),
)
