"""The schemes by which a webhook proves who sent it, and a route's option `verify`."""

from __future__ import annotations

import re
from typing import Any

from ...plugins.module_utils._common.errors import RecoveryError
from .passwords import Basic, Gitlab, Query
from .scheme import Scheme
from .signatures import Github, Hmac, Shopify
from .timed_signatures import Slack, Standard, Stripe

SCHEMES: dict[str, type[Scheme]] = {
    scheme.name: scheme for scheme in (Github, Gitlab, Stripe, Slack, Shopify, Standard, Hmac, Basic, Query)
}
VERIFY_OPTIONS: dict[str, dict[str, Any]] = {
    "scheme": {"type": "str", "choices": list(SCHEMES), "required": True},
    "secret": {"type": "texts", "required": True},
    "tolerance": {"type": "span"},
    "header": {"type": "str"},
    "algorithm": {"type": "str", "choices": ["sha256", "sha1", "sha512"]},
    "encoding": {"type": "str", "choices": ["hex", "base64"]},
    "prefix": {"type": "str"},
    "username": {"type": "str"},
    "param": {"type": "str"},
}


def build_scheme(options: dict[str, Any], where: str) -> Scheme:
    given = {name: value for name, value in options.items() if value is not None}
    scheme = SCHEMES[given.pop("scheme")]
    # Trimmed, since one that was read from a file ends in a newline.
    secrets = [secret.strip() for secret in given.pop("secret")]
    if not secrets or not all(secrets):
        raise RecoveryError(f"{where}.secret is empty, as after a failed lookup. With no secret, anyone could sign.")
    for name in set(given) - set(scheme.takes):
        raise RecoveryError(f"{where}.{name} does not apply to the scheme {scheme.name}.")
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]*", given.get("header", ""), re.ASCII):
        raise RecoveryError(f"{where}.header must be the name of a header, such as X-Signature, and nothing more.")
    try:
        return scheme(secrets, given)
    except RecoveryError as error:
        raise RecoveryError(f"{where}.{error}") from None
