"""Publishing a batch's copies together with the note on them, and finding out which arrived.

A transaction makes copies and note one step, but does not always tell of a refusal. A full classic queue fails the
commit. A full quorum queue drops all of its copies, and the commit succeeds. So where a quorum queue may be full, its
length is compared afterwards. If workers read it, its length tells nothing, and its copies go with publisher confirms.
"""

from __future__ import annotations

from typing import NamedTuple

from .._common.errors import RecoveryError
from .broker import Broker, Counts
from .capacity import missing_destination
from .channel import Channel
from .message import Message
from .session import Session
from .task import Send


class Part(NamedTuple):
    """The copies of a batch that go to one queue, and that queue before them."""

    queue: str
    fate: str
    before: Counts
    pairs: list[tuple[Message, Send]]


class Arrival(NamedTuple):
    not_arrived: set[int]  # The originals' tags.
    may_repeat: int
    error: RecoveryError | None


class CommitRefused(Exception):
    """Some copies were refused, and the broker has closed the channel without saying which."""


def full_error(broker: Broker, queues: str) -> RecoveryError:
    advice = "" if broker.management else " With management_url, a task sees the limit and waits for room."
    return RecoveryError(
        f"{queues} refused messages, most likely because it is full. Nothing is lost: what it did not take is still "
        f"where it was. Make room or raise its length limit, and run again.{advice}"
    )


class Copier:
    def __init__(self, broker: Broker, session: Session) -> None:
        self._broker, self._session = broker, session
        self._confirming: Channel | None = None

    def publish(self, parts: list[Part]) -> None:
        """Into the session's transaction. The note follows them, and then `finish`."""
        for part in parts:
            if not self._needs_confirms(part):
                for dummy, copy in part.pairs:
                    self._session.channel.publish(*copy)

    def finish(self, parts: list[Part]) -> Arrival:
        missing = self._commit(parts)
        not_arrived: set[int] = set()
        may_repeat, error = 0, None
        for part in parts:
            tags = [message.tag for message, dummy in part.pairs]
            if self._needs_confirms(part):
                refused = self._publish_confirmed(part)
                not_arrived.update(tags[index] for index in refused)
                error = full_error(self._broker, repr(part.queue)) if refused else error
            elif part.queue in missing:
                not_arrived.update(tags)
                error = missing_destination(part.queue)
            elif not part.before.consumers and self._broker.traits(part.queue).may_refuse:
                now = self._broker.counts(part.queue) or Counts(0, 0)
                growth = now.ready - part.before.ready
                if (
                    self._hides_refusal(part)
                    and part.before.ready
                    and growth < len(tags)
                    and (growth <= 0 or now.consumers)
                ):
                    not_arrived.update(tags)
                    may_repeat += len(tags) if now.consumers or growth else 0
                    error = full_error(self._broker, repr(part.queue))
                elif not now.consumers and now.ready and 0 <= growth < len(tags):
                    error = _pushing_out_error(part.queue, len(tags), growth)
        return Arrival(not_arrived, may_repeat, error)

    def _hides_refusal(self, part: Part) -> bool:
        traits = self._broker.traits(part.queue)
        return traits.may_refuse and traits.type != "classic"

    def _needs_confirms(self, part: Part) -> bool:
        return bool(part.before.consumers) and self._hides_refusal(part)

    def _commit(self, parts: list[Part]) -> set[str]:
        try:
            return self._session.commit()
        except RecoveryError as error:
            if "partial tx completion" in str(error):
                raise CommitRefused(" or ".join(repr(part.queue) for part in parts)) from None
            # From version 4, a queue that is deleted during the transaction ends the connection.
            for part in parts:
                if "not_found" in str(error) and f'<<"{part.queue}">>}}' in str(error):
                    raise missing_destination(part.queue) from None
            raise

    def _publish_confirmed(self, part: Part) -> set[int]:
        if self._confirming is None:
            self._confirming = self._broker.connection.channel()
            self._confirming.call("confirm_select")
        for dummy, copy in part.pairs:
            self._confirming.publish(*copy)
        return self._confirming.await_confirms(len(part.pairs))


def _pushing_out_error(queue: str, sent: int, growth: int) -> RecoveryError:
    return RecoveryError(
        f"{queue!r} was sent {sent} messages and grew by {growth}. It may have a length limit that pushes its oldest "
        "messages out, into its dead-letter queue if it has one, so the task stopped. Give management_url, with which "
        "it keeps within the limit."
    )
