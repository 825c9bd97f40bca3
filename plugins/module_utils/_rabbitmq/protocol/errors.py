"""The ways in which a broker says no."""

from __future__ import annotations

from ..._common.errors import RecoveryError, StoppedByFault

FORBIDDEN, NOT_FOUND, LOCKED, PRECONDITION_FAILED, INTERNAL_ERROR = 403, 404, 405, 406, 541


class Refused(RecoveryError):
    """The broker refused a request, and closed the channel that made it."""

    def __init__(self, code: int, text: str) -> None:
        advice = " Grant this user the rights that docs/rabbitmq.md lists." if code == FORBIDDEN else ""
        super().__init__(f"RabbitMQ refused: {text}.{advice}")
        self.code, self.text = code, text


class Lost(RecoveryError):
    """The connection has ended. `code` is set if the broker ended it."""

    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code


class NoAnswer(RecoveryError):
    pass


class Blocked(StoppedByFault):
    """A memory or disk alarm has outlasted the wait."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "alarm")


class QueueUnavailable(RecoveryError):
    def __init__(self, queue: str) -> None:
        super().__init__(
            f"The queue {queue!r} is not available: its node is down, or it has no leader. Run again when it is back."
        )
