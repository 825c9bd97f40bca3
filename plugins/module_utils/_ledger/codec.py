"""The ledger's way of joining fields. It is not URL quoting: `%41` stays `%41`."""

from __future__ import annotations

from functools import lru_cache


@lru_cache(maxsize=256)  # The records of one run are mostly alike.
def compose(*fields: str) -> str:
    return "|".join(
        field.replace("%", "%25").replace("|", "%7C").replace("\n", "%0A").replace("\r", "%0D") for field in fields
    )


def decompose(text: str) -> list[str]:
    return [
        field.replace("%0D", "\r").replace("%0A", "\n").replace("%7C", "|").replace("%25", "%")
        for field in text.split("|")
    ]


def to_text(raw: bytes) -> str:
    """The owner allows any bytes in a field, and `to_bytes` gives them back."""
    return raw.decode("utf-8", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
