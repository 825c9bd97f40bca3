"""What an HTTP status says about a request: RFC 9110's meaning, unless the receiver's options say otherwise."""

from __future__ import annotations

import fnmatch
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Callable

from .._common.errors import RecoveryError
from .._common.text import key_only
from .exchange import Reply
from .outcome import Outcome

SUCCESSES = range(200, 300)
# A status is listed only if it tells whether the request was processed. Any other is unknown.
_DEFAULTS = {
    **dict.fromkeys(SUCCESSES, Outcome.ACCEPTED),
    # The same request may be taken later.
    **dict.fromkeys((408, 421, 423, 425, 429, 503), Outcome.NOT_TAKEN),
    # This body will never be taken, but the next one may.
    **dict.fromkeys((400, 413, 422), Outcome.REJECTED),
    # The address is wrong. 302 and 303 are left out: they are also how a server answers a form that it has processed.
    **dict.fromkeys((300, 301, *range(304, 400), 404, 410, 414), Outcome.MISCONFIGURED),
    # The credentials are wrong.
    **dict.fromkeys((401, 403, 407, 511), Outcome.MISCONFIGURED),
    # The method, a header or the protocol is wrong, and those are the same for every body.
    **dict.fromkeys((405, 411, 412, 415, 416, 417, 426, 428, 431, 501, 505), Outcome.MISCONFIGURED),
}
# A webhook brings its own query and headers, so there these statuses are about the one request.
_ABOUT_ONE_WEBHOOK = (411, 412, 414, 415, 416, 417, 428, 431)
_NAMES = [outcome.value for outcome in Outcome]


class Statuses:
    """The options `outcomes` and `failure_body`."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._chosen = _chosen_outcomes(options.get("outcomes") or {})
        pattern = options.get("failure_body")
        self._says_failure = None if pattern is None else _matcher(pattern)

    @property
    def reads_body(self) -> bool:
        return self._says_failure is not None

    def judge(self, reply: Reply, of_webhook: bool = False) -> tuple[Outcome, str]:
        """The outcome, and its cause."""
        cause = f"HTTP {reply.status}"
        outcome = self._chosen.get(reply.status) or _default_outcome(reply, of_webhook)
        if outcome is Outcome.ACCEPTED and self._says_failure:
            if reply.body is None:
                return Outcome.UNKNOWN, f"{cause}, cut off"
            if self._says_failure(reply.body.decode(errors="replace")):
                return Outcome.UNKNOWN, f"{cause} with failure_body"
        return outcome, cause


def retry_after(reply: Reply) -> float | None:
    """Seconds, from either form of the header; None if it has neither."""
    header = reply.headers.get("Retry-After", "")
    try:
        moment = parsedate_tz(header)
        return max(0.0, mktime_tz(moment) - time.time() if moment else float(int(header)))
    except (ValueError, OverflowError):
        return None


def _default_outcome(reply: Reply, of_webhook: bool) -> Outcome:
    if of_webhook and reply.status in _ABOUT_ONE_WEBHOOK:
        return Outcome.REJECTED
    if reply.status == 413 and retry_after(reply) is not None:
        return Outcome.NOT_TAKEN  # Too large only for now.
    return _DEFAULTS.get(reply.status, Outcome.UNKNOWN)


def _chosen_outcomes(given: Mapping[str, object]) -> dict[int, Outcome]:
    named: dict[str, Outcome] = {}
    for name, listed in given.items():
        if name not in _NAMES:
            raise RecoveryError(f"receiver.outcomes: {key_only(name)} is not an outcome. They are {', '.join(_NAMES)}.")
        for status in listed if isinstance(listed, list) else str(listed).split(","):
            text = str(status).strip().lower()
            if not re.fullmatch(r"[2-5]([0-9][0-9]|xx)", text):
                raise RecoveryError(
                    f"receiver.outcomes.{name}: {status!r} is not a status. Give 200 to 599, or a class like 5xx."
                )
            if named.setdefault(text, Outcome(name)).value != name:
                raise RecoveryError(f"receiver.outcomes lists {text} as {named[text].value} and as {name}. Choose one.")
    found = ((status, named.get(str(status)) or named.get(f"{status // 100}xx")) for status in range(200, 600))
    return {status: outcome for status, outcome in found if outcome}


def _matcher(pattern: str) -> Callable[[str], object]:
    pattern = pattern.rstrip("\r\n")  # As a YAML block leaves it.
    if pattern.startswith("*"):  # No regular expression starts so, and the collection's filters are shell-style.
        return re.compile(fnmatch.translate(pattern)).match
    if not pattern.strip():
        raise RecoveryError(
            "receiver.failure_body is empty, which every reply matches. Give a pattern or leave it out."
        )
    try:
        return re.compile(pattern).search
    except (re.error, OverflowError) as error:
        raise RecoveryError(f"receiver.failure_body is not a regular expression: {error}.") from error
