"""Typed records as JSON text, on their way from a host to the controller and from one task to the next."""

from __future__ import annotations

import json
from typing import Any

_TYPE = "__record__"
_TYPES: dict[str, type[Record]] = {}


class Record:
    """Base of the dataclasses that `dump` takes. Their fields hold what JSON has, and other records."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _TYPES[cls.__name__] = cls


def dump(value: object) -> str:
    return json.dumps(value, default=lambda record: {_TYPE: type(record).__name__, **vars(record)})


def load(text: str) -> Any:
    return json.loads(text, object_hook=_revive)


def _revive(fields: dict[str, Any]) -> object:
    return _TYPES[fields.pop(_TYPE)](**fields) if str(fields.get(_TYPE)) in _TYPES else fields
