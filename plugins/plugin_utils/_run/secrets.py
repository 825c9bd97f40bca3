"""Keep the inventory's secrets out of every text that is shown or written."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import unquote

_PASSWORDS_IN_ADDRESS = (r"://[^:/@]*:(.+)@", r"password\s*=\s*'((?:\\.|[^'])+)'", r"password\s*=\s*([^\s&']+)")


class Secrets:
    def __init__(self) -> None:
        self._longest_first: list[str] = []

    def add(self, options: object, secret_keys: Collection[str]) -> None:
        """Take in the values under these keys, at any depth, and the password of every URL or connection string."""
        found = {text.strip() for text in _find(options, secret_keys, secret=False)} - {""}
        self._longest_first = sorted(found.union(self._longest_first), key=len, reverse=True)

    def are_in(self, value: object) -> bool:
        return any(self.mask(text) != text for text in _find(value, (), secret=True))

    def mask(self, text: str) -> str:
        for secret in self._longest_first:
            text = text.replace(secret, "********")
        return text


def without_secrets(value: object, secret_keys: Collection[str]) -> object:
    if isinstance(value, Mapping):
        return {name: without_secrets(inner, secret_keys) for name, inner in value.items() if name not in secret_keys}
    if isinstance(value, list):
        return [without_secrets(inner, secret_keys) for inner in value]
    text = str(value)
    for pattern in _PASSWORDS_IN_ADDRESS:
        text = re.sub(pattern, lambda found: found.string[found.start() : found.start(1)], text)
    return text


def _find(value: object, secret_keys: Collection[str], secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _find(inner, secret_keys, secret or name in secret_keys)
    elif isinstance(value, list):
        for inner in value:
            yield from _find(inner, secret_keys, secret)
    elif secret and value is not None:
        yield str(value)
        yield str(value).strip().rpartition(" ")[2]  # The token of "Bearer token".
    elif isinstance(value, str):
        for password in (found for pattern in _PASSWORDS_IN_ADDRESS for found in re.findall(pattern, value)):
            yield from (password, unquote(password))
