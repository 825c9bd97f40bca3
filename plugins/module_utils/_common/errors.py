"""The one exception that every foreseeable fault becomes."""

from __future__ import annotations

from typing import Any


class RecoveryError(Exception):
    """A fault to tell the operator about: what is wrong, where, and what to do next.

    `result` holds what the run had done by then, so that a failed task still returns its counts.
    """

    def __init__(self, message: str, result: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.result = result or {}
