"""A place in a message, as users write it: `kwargs.tenant`, `message.kwargs.tenant`, `headers.error` or `status`."""

from __future__ import annotations

from typing import NamedTuple

from ..._queues.messages.message import keys_of
from ..options import ERROR_HEADER
from ..server.queues import Table
from . import remoulade

_ERROR_IN_PAYLOAD = "message #>> '{error,message}', message ->> 'error', message ->> 'last_error'"


class Field(NamedTuple):
    in_headers: bool
    keys: list[str]
    or_error_in_payload: bool = False

    @classmethod
    def of_error(cls, path: str) -> Field:
        """The default path falls back to Remoulade's place, and on a queue to those that dead letters often use."""
        return cls.parse(path, "error_path")._replace(or_error_in_payload=path == ERROR_HEADER)

    @classmethod
    def parse(cls, text: str, option: str) -> Field:
        keys = ["headers", "status"] if text == "status" else list(keys_of(text, option))
        if len(keys) > 1 and keys[0] in ("message", "headers"):
            return cls(keys[0] == "headers", keys[1:])
        return cls(False, keys)

    def sql(self, table: Table, parameter: str) -> str:
        """The field as text. Pass `keys` as that parameter."""
        column, path = table.headers if self.in_headers else "message", f"%({parameter})s::text[]"
        # The second way is slower, and also reaches into arrays.
        text = f"({column} ->> ({path})[1])" if ".".join(self.keys).isidentifier() else f"({column} #>> {path})"
        others = remoulade.ERROR if table.is_archive else f"{_ERROR_IN_PAYLOAD}, {remoulade.ERROR}"
        return f"coalesce({text}, {others})" if self.or_error_in_payload else text


def time_text(time: str) -> str:
    """SQL that writes a time as `format_time` does."""
    return f"""to_char({time} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"""
