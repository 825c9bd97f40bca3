"""The `palace` receiver."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from .exchange import Reply, checked_headers
from .health import Check, health_path
from .outcome import Attempt, Outcome
from .receiver import TRACEBACK, OutgoingRequest, end_of_output, excerpt
from .statuses import SUCCESSES
from .web import HttpReceiver

_HEALTH = "/health"
# `/health` only looks at a handle that the daemon keeps, and `/status/fast` answers from a cache. This search logs in
# to PostgreSQL every time, and with a limit of 0 it reads no row.
_DATABASE_CHECK = "/search/fast?q=the&limit=0"
# It fails so on a palace that is stored in Chroma, and on one that has no searchable table yet.
_NOTHING_TO_SEARCH = re.compile(r"postgres backend not configured|(relation|column) \S+ does not exist")
# What a daemon, or a proxy before it, answers if it offers no check. 408 and 429 only say "not now".
_NO_CHECK = {*range(400, 500), 501} - {408, 429}
_UNWRITTEN = re.compile(r"^ *WARN failed to write (.*)", re.MULTILINE)
# psycopg's words for a login that failed, and PostgreSQL's for a write to a standby.
_SAVE_REFUSED = re.compile(
    r"silent save failed: (connection (failed|is bad|timeout expired|to server)|cannot execute .* read-only)"
)


class PalaceReceiver(HttpReceiver):
    """The palace daemon answers 200 to a mine that failed or was skipped, so the body decides.

    While its backend is down even the body can report success, so a later health check has the last word.
    """

    timeout = 600.0  # A mine takes minutes.

    def __init__(self, options: Mapping[str, Any]) -> None:
        key = checked_headers({"X-API-Key": options["api_key"]} if options.get("api_key") else {}, "receiver.api_key")
        super().__init__({**options, "secret_headers": {**(options.get("secret_headers") or {}), **key}})
        path = quote(options.get("endpoint") or "/mine")
        self._mines = path == "/mine"
        self._saves = path == "/silent-save"
        self._target = self._target.rstrip("/") + path

    def send(self, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        if self._mines:
            outgoing = outgoing._replace(repeatable=True)  # Mining a target twice is harmless.
            request = json.loads(outgoing.body)
            if "ts" in request:
                del request["ts"]
                outgoing = outgoing._replace(body=json.dumps(request).encode())
        return super().send(outgoing, timeout)

    def _health_checks(self, given: object) -> list[Check]:
        path, base = health_path(given, _HEALTH), self._endpoint.target.rstrip("/")
        if path is None:
            return []
        return [
            Check(base + path, _offers_no_check if path == _HEALTH else None),
            Check(base + _DATABASE_CHECK, _database_is_not_down),
        ]

    def _may_go_again(self, outgoing: OutgoingRequest, attempt: Attempt) -> bool:
        # The daemon answers 500 when its write has failed: for a bad wing name, or because the backend is down.
        failed_save = self._saves and attempt.outcome is Outcome.UNKNOWN and attempt.code == 500
        return failed_save or super()._may_go_again(outgoing, attempt)

    def _judge(self, reply: Reply, outgoing: OutgoingRequest) -> Attempt:
        attempt = super()._judge(reply, outgoing)
        if self._saves and reply.status == 500 and _SAVE_REFUSED.search(reply.text):
            return replace(attempt, outcome=Outcome.NOT_TAKEN, cause="palace database refused the write")
        if attempt.outcome is not Outcome.ACCEPTED or reply.status not in SUCCESSES:
            return attempt
        try:
            answer = json.loads(reply.body or b"")
        except (ValueError, RecursionError):
            answer = None
        if isinstance(answer, dict):
            if trouble := self._trouble_in(answer):
                return trouble
            if answer.get("returncode") == 0 or answer.get("queued") or not self._mines:
                return attempt
        return replace(attempt, outcome=Outcome.UNKNOWN, cause="not a palace reply")

    def _trouble_in(self, answer: Mapping[str, object]) -> Attempt | None:
        if answer.get("skipped"):
            return Attempt(Outcome.NOT_TAKEN, "palace skipped", excerpt(str(answer.get("reason")), self._secrets))
        code, stdout, stderr = answer.get("returncode"), str(answer.get("stdout", "")), str(answer.get("stderr", ""))
        if isinstance(code, int) and code:
            detail = end_of_output(stderr.strip() or stdout, self._secrets)
            return Attempt(Outcome.UNKNOWN, f"palace returncode {code}", detail, code)
        # A `session` mine exits with 0 whatever becomes of its writes.
        if TRACEBACK in stderr:
            return Attempt(Outcome.UNKNOWN, "palace traceback", excerpt(stderr, self._secrets))
        if unwritten := _UNWRITTEN.findall(f"{stdout}\n{stderr}"):
            detail = excerpt(f"{len(unwritten)} not stored, such as {unwritten[0]}", self._secrets)
            return Attempt(Outcome.UNKNOWN, "palace failed to write", detail)
        return None


def _offers_no_check(reply: Reply) -> bool:
    return reply.status in _NO_CHECK


def _database_is_not_down(reply: Reply) -> bool:
    return _offers_no_check(reply) or _NOTHING_TO_SEARCH.search(reply.text) is not None
