"""What there is to know about a job framework's messages. Each framework has one file beside this one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..messages.message import BODY, HEADERS, PROPERTIES, Message, Path

Paths = tuple[Path, ...]  # Where there are several, the first that has a value counts.


def header(*keys: str) -> Path:
    return (HEADERS, *keys)


def body(*keys: str) -> Path:
    return (BODY, *keys)


def prop(name: str) -> Path:
    return (PROPERTIES, name)


class Framework(NamedTuple):
    name: str
    recognises: Callable[[Message], bool]

    # The job.
    job_id: Paths = ()
    job_name: Paths = ()
    # What all attempts of one job have in common besides its id. Without any, that is the whole body.
    content: Paths = ()
    # Names for the parts of a body that is a list, so that filters and patches can name them.
    parts: tuple[str, ...] = ()
    queue_name: Path | None = None  # The worker goes by it, so it must name the queue that the job is on.
    tracking: Path | None = None  # Where `x-recovery` survives the framework's retries, if those drop headers.

    # Its failure.
    failure_queues: tuple[str, ...] = ()  # {} stands for the work queue.
    delay_queues: tuple[str, ...] = ()
    origin: Callable[[Message], str | None] | None = None
    exchange: Paths = ()
    routing_key: Paths = ()
    error: Paths = ()  # The message. It may be all there is, with the type and the trace in it.
    error_type: Paths = ()
    error_trace: Callable[[Message], str | None] | None = None
    failed_at: Paths = ()
    keeps_failures: bool = False  # So a job that is gone, and is not among the failures, has succeeded.

    # Making it fresh again.
    unwrap: Callable[[Message], Message | None] | None = None
    failure_headers: tuple[str, ...] = ()  # The starts of the names of headers that a fresh job lacks.
    retries: Paths = ()  # Set to 0.
    retry_marks: Paths = ()  # Removed, since a fresh job lacks them.
    expires: Path | None = None  # A time after which the worker refuses the job. Null means never.
    created_ms: Path | None = None
    max_age_ms: Path | None = None
    side_effects: tuple[Paths, ...] = ()  # If all places of one group are set, a replay repeats or cancels other work.
    needs_application: bool = False  # Only the application's own code can retry it.


class HasHeader(frozenset[str]):
    def __call__(self, message: Message) -> bool:
        return not self.isdisjoint(message.headers)


def has_header(*names: str) -> HasHeader:
    return HasHeader(names)


def has_keys(*keys: str) -> Callable[[Message], bool]:
    wanted = frozenset(keys)
    return lambda message: isinstance(message.payload, dict) and message.payload.keys() >= wanted


def text_at(*paths: Path) -> Callable[[Message], str | None]:
    return lambda message: message.text_at(paths)
