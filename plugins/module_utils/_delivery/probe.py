"""Ask a receiver whether an id arrived."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from .._common.errors import RecoveryError
from .command import CommandReceiver
from .exchange import Endpoint, Reply, checked_headers
from .outcome import Outcome
from .receiver import Parcel

_KEYS = ("argv", "url", "timeout", "headers", "validate_certs", "ca_path", "client_cert", "client_key")


class Probe:
    """`spec` is a list (argv), a string (URL), or a mapping with `argv` or `url` and their options."""

    def __init__(self, spec: object, secret_headers: Mapping[str, Any] | None = None) -> None:
        options: dict[str, Any] = (
            spec if isinstance(spec, dict) else {"argv" if isinstance(spec, list) else "url": spec}
        )
        argv, url, self.timeout = options.get("argv"), options.get("url"), options.get("timeout", 30)
        if (
            set(options) - set(_KEYS)
            or not (isinstance(argv, list) and url is None or isinstance(url, str) and argv is None)  # noqa: RUF021
            or not (isinstance(self.timeout, (int, float)) and self.timeout > 0)
            or not isinstance(options.get("headers", {}), dict)
        ):
            raise RecoveryError(
                "probe must be a list (a program and its arguments), a URL, or a mapping with one of argv and url. "
                f"A mapping takes the keys {', '.join(_KEYS)}."
            )
        self._asked = (
            Endpoint(url, options, "probe") if url is not None else CommandReceiver([*map(str, argv or ())], "probe")
        )
        self._headers = checked_headers({**options.get("headers", {}), **(secret_headers or {})}, "probe")

    def ask(self, record_id: str, timeout: float) -> tuple[bool | None, str]:
        """Whether it arrived, or None if the answer is neither yes nor no; and the answer in words."""
        if isinstance(self._asked, CommandReceiver):
            attempt = self._asked.send(Parcel(b"", "", (record_id,)), timeout)
            if attempt.outcome is Outcome.MISCONFIGURED:
                raise RecoveryError(f"probe: {attempt}. Correct it and run again.")
            return {0: True, 1: False}.get(attempt.code) if attempt.reached else None, str(attempt)
        target, quoted = self._asked.target, quote(record_id, safe="", errors="surrogateescape")
        if "{id}" not in target:
            target += "{id}" if "?" in target or target.endswith("/") else "/{id}"
        reply = self._asked.request("GET", target.replace("{id}", quoted), self._headers, None, timeout)
        if isinstance(reply, Reply):
            return {200: True, 404: False}.get(reply.status), f"HTTP {reply.status}"
        return None, str(reply)
