"""All that the engine asks of a store. `docs/architecture.md` says how to add a driver."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any, Protocol, TypeVar

from .census import Census, SurveyRequest
from .export import Exported, Lines
from .options import ExportOptions, FlushOptions, InfoOptions, ReplayOptions, RestoreOptions
from .runs.follow_up import Fates
from .runs.transfer import Transfer

# A driver's options are the engine's, with its own added.
Replay_contra = TypeVar("Replay_contra", bound=ReplayOptions, contravariant=True)
Flush_contra = TypeVar("Flush_contra", bound=FlushOptions, contravariant=True)
Restore_contra = TypeVar("Restore_contra", bound=RestoreOptions, contravariant=True)
Info_contra = TypeVar("Info_contra", bound=InfoOptions, contravariant=True)
Export_contra = TypeVar("Export_contra", bound=ExportOptions, contravariant=True)


class Driver(Protocol[Replay_contra, Flush_contra, Restore_contra, Info_contra, Export_contra]):
    """One task's connection to one server."""

    @property
    def unsupported(self) -> Mapping[str, str]:
        """The engine's options that this store cannot honour, each with the reason."""

    def close(self) -> None: ...

    def census(self, options: Info_contra, look: SurveyRequest) -> Census:
        """Find the queues and count them, without harm."""

    def failures(self, options: Export_contra) -> Generator[Exported | Lines, None, None]:
        """Every failed job of the named queues, without harm. The engine filters those that are `Exported`."""

    def replay(self, options: Replay_contra, check_mode: bool) -> Transfer: ...

    def flush(self, options: Flush_contra, check_mode: bool) -> Transfer: ...

    def restore(self, options: Restore_contra, check_mode: bool) -> Transfer: ...

    def follow_up(self, receipt: Mapping[str, Any]) -> Fates:
        """What has become of the jobs of the replay that returned this."""
