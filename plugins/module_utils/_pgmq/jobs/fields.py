"""A place in a message, as users write it: `kwargs.tenant`, `message.kwargs.tenant`, `headers.error` or `status`."""

from __future__ import annotations

from typing import NamedTuple

from ..._common.errors import RecoveryError
from ..server.queues import Table

ERROR_HEADER = "headers.error"
_ERROR_IN_PAYLOAD = "message #>> '{error,message}', message ->> 'error', message ->> 'last_error'"


class Field(NamedTuple):
    in_headers: bool
    keys: list[str]
    or_error_in_payload: bool = False

    @classmethod
    def of_error(cls, path: str) -> Field:
        """Dead letters often have their error in the payload, so the default path falls back to that on a queue."""
        return cls.parse(path, "error_path")._replace(or_error_in_payload=path == ERROR_HEADER)

    @classmethod
    def parse(cls, text: str, option: str) -> Field:
        keys = ["headers", "status"] if text == "status" else keys_of(text, option)
        if len(keys) > 1 and keys[0] in ("message", "headers"):
            return cls(keys[0] == "headers", keys[1:])
        return cls(False, keys)

    def sql(self, table: Table, parameter: str) -> str:
        """The field as text. Pass `keys` as that parameter."""
        text = f"({table.headers if self.in_headers else 'message'} #>> %({parameter})s::text[])"
        on_queue = "archived_at" not in table.columns
        return f"coalesce({text}, {_ERROR_IN_PAYLOAD})" if self.or_error_in_payload and on_queue else text


def keys_of(path: str, option: str) -> list[str]:
    keys = path.split(".")
    if not all(keys):
        raise RecoveryError(f"{option}: {path!r} is not a field. Give keys joined by dots, such as kwargs.tenant.")
    return keys


def time_text(time: str) -> str:
    """SQL that writes a time as `format_time` does."""
    return f"""to_char({time} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"""
