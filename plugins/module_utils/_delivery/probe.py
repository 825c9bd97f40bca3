"""Ask a receiver whether an id arrived."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from .._common.errors import RecoveryError
from .command import CommandReceiver
from .exchange import Endpoint, Reply, checked_headers
from .outcome import Outcome
from .receiver import OutgoingRequest, checked_timeout

_KEYS = ("argv", "url", "timeout", "headers", "validate_certs", "ca_path", "client_cert", "client_key")


class Probe:
    """`spec` is a list (argv), a string (URL), or a mapping with `argv` or `url` and their options."""

    def __init__(self, spec: object, secret_headers: Mapping[str, Any] | None = None) -> None:
        options: dict[str, Any] = (
            spec if isinstance(spec, dict) else {"argv" if isinstance(spec, list) else "url": spec}
        )
        argv, url = options.get("argv"), options.get("url")
        given = [isinstance(argv, list), isinstance(url, str)]
        if set(options) - set(_KEYS) or sum(given) != 1 or not isinstance(options.get("headers", {}), dict):
            raise RecoveryError(
                "probe must be a list (a program and its arguments), a URL, or a mapping with one of argv and url. "
                f"A mapping takes the keys {', '.join(_KEYS)}."
            )
        self.timeout = checked_timeout(options.get("timeout", 30), "probe.timeout")
        self._headers = checked_headers({**options.get("headers", {}), **(secret_headers or {})}, "probe")
        self._asked: CommandReceiver | Endpoint
        if isinstance(url, str):
            self._asked = Endpoint(url, options, "probe")
            self._target = _with_place_for_id(self._asked.target)
        elif any(word is None for word in argv or ()):
            raise RecoveryError("probe holds null, which is what a failed lookup looks like.")
        else:
            self._asked = CommandReceiver([*map(str, argv or ())], "probe")

    def ask(self, record_id: str, timeout: float) -> tuple[bool | None, str]:
        """Whether it arrived, or None if the answer is neither yes nor no; and the answer in words."""
        if isinstance(self._asked, CommandReceiver):
            attempt = self._asked.send(OutgoingRequest(b"", "", (record_id,)), timeout)
            if attempt.outcome is Outcome.MISCONFIGURED:
                raise RecoveryError(f"probe: {attempt}. Correct it and run again.")
            answered = attempt.reached and not attempt.crashed
            return {0: True, 1: False}.get(attempt.code) if answered else None, str(attempt)
        target = self._target.replace("{id}", quote(record_id, safe="", errors="surrogateescape"))
        reply = self._asked.request("GET", target, self._headers, None, timeout)
        if isinstance(reply, Reply):
            return {200: True, 404: False}.get(reply.status), f"HTTP {reply.status}"
        return None, str(reply)


def _with_place_for_id(target: str) -> str:
    if "{id}" in target:
        return target
    if "?" in target:
        raise RecoveryError("probe is a URL with a query. Put {id} in it where the id belongs.")
    return target.removesuffix("/") + "/{id}"
