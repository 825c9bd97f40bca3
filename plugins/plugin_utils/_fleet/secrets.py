"""Keep the inventory's secrets out of every text that is shown or written."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from ...module_utils._postgres.options import SECRET_KEYWORDS

_SECRET_OPTIONS = (
    "api_key",
    "secret_url",
    "secret_headers",
    "probe_secret_headers",
    "login_password",
    *SECRET_KEYWORDS,
)
_PASSWORDS_IN_DSN = (r"://[^:/@]*:(.+)@", r"password\s*=\s*'((?:\\.|[^'])+)'", r"password\s*=\s*([^\s&']+)")


class Secrets:
    def __init__(self, variables: object) -> None:
        found = {text.strip() for text in _find(variables, secret=False)} - {""}
        self._longest_first = sorted(found, key=len, reverse=True)

    def mask(self, text: str) -> str:
        for secret in self._longest_first:
            text = text.replace(secret, "********")
        return text


def _find(value: object, secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            if name == "dsn" and isinstance(inner, str):
                for password in (found for pattern in _PASSWORDS_IN_DSN for found in re.findall(pattern, inner)):
                    yield from (password, unquote(password))
            yield from _find(inner, secret or name in _SECRET_OPTIONS)
    elif isinstance(value, list):
        for inner in value:
            yield from _find(inner, secret)
    elif secret and value is not None:
        yield str(value)
        yield str(value).strip().rpartition(" ")[2]  # The token of "Bearer token".
