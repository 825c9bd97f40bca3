"""What every kind of receiver has in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from .._common.errors import RecoveryError
from .._common.text import printable
from .outcome import Attempt
from .webhook import Webhook


class Parcel(NamedTuple):
    """What one attempt delivers."""

    body: bytes  # A JSON object.
    key: str  # The same on every attempt to deliver the same thing.
    ids: tuple[str, ...] = ()  # A command gets these as arguments, instead of the body.
    tag: str = ""  # Marks a command's process, so that it can be found if it outlives us.
    repeatable: bool = False  # Whether it may go again after it has arrived, as a journal's entry may.
    webhook: Webhook | None = None  # It is sent in place of the body.
    fault: str = ""  # Why it can never be sent. Such a parcel is given to no receiver.


class Receiver(ABC):
    timeout = 30.0
    takes_id_batches = False

    @abstractmethod
    def send(self, parcel: Parcel, timeout: float) -> Attempt:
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


def excerpt(output: str, secrets: Iterable[str] = ()) -> str:
    """A receiver's words as one short line, without the secrets that it may have echoed."""
    for secret in secrets:
        output = output.replace(secret, "********")
    return printable(" ".join(output.split()), 300)
