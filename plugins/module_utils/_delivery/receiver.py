"""What every kind of receiver has in common."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from .._common.errors import RecoveryError
from .._common.text import printable
from .outcome import Attempt
from .webhook import Webhook

TRACEBACK = "Traceback (most recent call last)"
_LONGEST_EXCERPT = 300


class OutgoingRequest(NamedTuple):
    """What one attempt delivers."""

    body: bytes  # A JSON object.
    key: str  # The same on every attempt to deliver the same thing.
    ids: tuple[str, ...] = ()  # A command gets these as arguments, instead of the body.
    tag: str = ""  # Marks a command's process, so that it can be found if it outlives us.
    repeatable: bool = False  # Whether it may go again after it has arrived, as a journal's entry may.
    webhook: Webhook | None = None  # It is sent in place of the body.
    fault: str = ""  # Why it can never be sent. Such a request is given to no receiver.


class Receiver(ABC):
    timeout = 30.0
    takes_id_batches = False

    @abstractmethod
    def send(self, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        """Make one attempt that ends within `timeout` seconds. Several threads may call this at once."""

    def check(self, timeout: float) -> Attempt | None:
        """Run the check of the option `health`, if there is one. Returns why nothing may be sent, or None.

        `send` checks too. This is for a caller that has something to write down before it sends.
        """
        return None

    def examine(self, timeout: float) -> Attempt | None:
        """Like `check`, but without `health` it finds out what it can in another way. It delivers nothing."""
        return None

    def close(self) -> None:  # noqa: B027
        """Give up whatever is kept between attempts."""


def checked_timeout(given: Any, option: str) -> float:
    with suppress(TypeError, ValueError):
        if 0 < float(given) <= 86400:
            return float(given)
    raise RecoveryError(f"{option} is {given!r}. Give seconds above 0, up to a day.")


def excerpt(reply: str, secrets: Iterable[str] = ()) -> str:
    """A receiver's words as one short line, without secrets that it echoed. Of a traceback, the error at its end."""
    reply = _masked(reply, secrets)
    if TRACEBACK in reply:
        # In JSON the line breaks are escaped. The frames are indented, and the error is not.
        last = reply.rpartition(TRACEBACK)[2].replace("\\n", "\n")
        error = re.search(r"\n(\S.*)", last, re.DOTALL)
        reply = error[1] if error else last[-_LONGEST_EXCERPT:]
    return printable(" ".join(reply.split()), _LONGEST_EXCERPT)


def end_of_output(output: str, secrets: Iterable[str] = ()) -> str:
    """A program says last what went wrong."""
    if TRACEBACK in output:
        return excerpt(output, secrets)
    line = printable(" ".join(_masked(output, secrets).split()))
    return line if len(line) <= _LONGEST_EXCERPT else "..." + line[-_LONGEST_EXCERPT:]


def _masked(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "********")
    return text
