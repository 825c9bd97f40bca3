"""The engine's labels of causes, and their ids, as SQL. A filter selects by the very label that the survey shows."""

from __future__ import annotations

from collections.abc import Sequence

from ..._queues.jobs.labels import NO_ERROR, error_label
from ..server.queues import Table
from . import causes, remoulade
from .fields import Field

NO_STATUS = "archived with no status"
LONGEST = 200


class Labels:
    """Each expression takes `parameters`."""

    def __init__(self, error_path: str, group_by: Sequence[str], prefix: str = "filter") -> None:
        self._prefix = prefix  # Of the names of parameters, since one statement can have two of these.
        self._error = Field.of_error(error_path)
        self._fields = [Field.parse(text, "group_by") for text in group_by]
        self.parameters: dict[str, object] = {
            **causes.PARAMETERS,
            **{f"{prefix}_field_{n}": field.keys for n, field in enumerate(self._fields)},
            **{f"{prefix}_name_{n}": f"{text}: " for n, text in enumerate(group_by)},
            "error_keys": self._error.keys,
            "error_label": error_label("{}"),
            "no_error": NO_ERROR,
        }

    def error(self, table: Table) -> str:
        return self._error.sql(table, "error_keys")

    def values(self, table: Table) -> list[str]:
        """Of the fields of `group_by`."""
        return [
            f"left({field.sql(table, f'{self._prefix}_field_{n}')}, {LONGEST})" for n, field in enumerate(self._fields)
        ]

    def by_fields(self, table: Table) -> str:
        values = enumerate(self.values(table))
        parts = [f"%({self._prefix}_name_{n})s::text || coalesce({value}, 'null')" for n, value in values]
        return f"concat_ws(', ', {', '.join(parts)})"

    @staticmethod
    def without_error(table: Table) -> str:
        if not table.is_archive:
            return "%(no_error)s::text"
        actor = f"coalesce(left({remoulade.NAME}, {LONGEST}), 'without an actor')"
        return f"concat('job ', {actor}, ': ', left({table.status}, {LONGEST}))"

    def has_id(self, table: Table, unknown_outcome: str) -> str:
        """Whether a row has one of the parameter `cause_ids`, by its error or by the fields."""
        cause = causes.cause(causes.gist(self.error(table)))
        labels = [label(cause, self.without_error(table))]
        labels += [label("NULL", self.by_fields(table))] if self._fields else []
        labels = [f"CASE WHEN {unknown_outcome} THEN '{NO_STATUS}' ELSE {one} END" for one in labels]
        tests = [f"{_cause_id(one)} = ANY(%(cause_ids)s::text[])" for one in labels]
        return f"({' OR '.join(tests)})"


def label(cause: str, otherwise: str) -> str:
    """It has no control character, so that it is shown as it is."""
    text = f"coalesce(replace(%(error_label)s::text, '{{}}', {cause}), {otherwise})"
    return f"regexp_replace({text}, '[[:cntrl:]]', '?', 'g')"


def _cause_id(text: str) -> str:
    digest = f"encode(sha256(convert_to({text}, 'UTF8')), 'hex')"
    first = "translate(left(digest, 1), '0123456789', 'abcdefabcd')"
    return f"(SELECT {first} || substr(digest, 2, 5) FROM (SELECT {digest} AS digest OFFSET 0) hashed)"
