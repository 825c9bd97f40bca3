"""All that the engine asks of a store. `docs/architecture.md` says how to add a driver."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any, Protocol, TypeVar

from .census import Census, Look
from .export import Exported, Lines
from .options import ExportOptions, FlushOptions, InfoOptions, ReplayOptions, RestoreOptions
from .runs.follow_up import Fates
from .runs.transfer import Transfer

# A driver's options are the engine's, with its own added.
Replay = TypeVar("Replay", bound=ReplayOptions, contravariant=True)
Flush = TypeVar("Flush", bound=FlushOptions, contravariant=True)
Restore = TypeVar("Restore", bound=RestoreOptions, contravariant=True)
Info = TypeVar("Info", bound=InfoOptions, contravariant=True)
Export = TypeVar("Export", bound=ExportOptions, contravariant=True)


class Driver(Protocol[Replay, Flush, Restore, Info, Export]):
    """One task's connection to one server."""

    @property
    def unsupported(self) -> Mapping[str, str]:
        """The engine's options that this store cannot honour, each with the reason."""

    def close(self) -> None: ...

    def census(self, options: Info, look: Look) -> Census:
        """Find the queues and count them, without harm."""

    def failures(self, options: Export) -> Generator[Exported | Lines, None, None]:
        """Every failed job of the named queues, without harm. The engine filters those that are `Exported`."""

    def replay(self, options: Replay, check_mode: bool) -> Transfer: ...

    def flush(self, options: Flush, check_mode: bool) -> Transfer: ...

    def restore(self, options: Restore, check_mode: bool) -> Transfer: ...

    def follow_up(self, receipt: Mapping[str, Any]) -> Fates:
        """What has become of the jobs of the replay that returned this."""
