"""The variables that narrow one run to a part of what the inventory lists."""

from __future__ import annotations

from collections.abc import Collection

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.entries import Entry
from .settings import Settings, as_list

STORE, OPTIONS, SEARCH = "recovery_store", "recovery_replay_options", "recovery_search"
CAUSE, DEAD_LETTERS = "recovery_cause", "recovery_dead_letters"
NARROWING = (STORE, OPTIONS, SEARCH, CAUSE, DEAD_LETTERS)


class Scope:
    """A variable that the playbook does not honour reads as if it were not set."""

    def __init__(self, settings: Settings, honoured: Collection[str]) -> None:
        self._settings, self.honoured = settings, honoured

    def check(self) -> None:
        self._settings.refuse_null(*self.honoured)

    @property
    def given(self) -> list[str]:
        """The names of those that narrow this run."""
        return [name for name in self.honoured if self._settings.get(name) not in (None, {})]

    @property
    def store(self) -> str | None:
        return self._text(STORE)

    @property
    def options(self) -> Entry:
        return self._settings.mapping(OPTIONS) if OPTIONS in self.honoured else {}

    @property
    def search(self) -> str | None:
        if self._text(SEARCH) and not isinstance(self._settings.get(SEARCH), str):
            raise RecoveryError(f"{SEARCH} must be text. Quote it, as YAML changes what looks like a number.")
        return self._text(SEARCH)

    @property
    def causes(self) -> list[str]:
        return sorted({one.lower() for one in self._names(CAUSE)})

    @property
    def dead_letters(self) -> list[str]:
        return self._names(DEAD_LETTERS)

    @property
    def filters(self) -> Entry:
        """As options of the queue modules."""
        return {name: value for name, value in (("search", self.search), ("cause_ids", self.causes)) if value}

    def _text(self, name: str) -> str | None:
        return self._settings.text(name) if name in self.honoured else None

    def _names(self, variable: str) -> list[str]:
        if not self._text(variable):
            return []
        names = [one.strip() for one in as_list(self._settings.get(variable))]
        if not names or not all(names):
            raise RecoveryError(f"{variable} is or holds an empty value, which is what a failed lookup looks like.")
        return names
