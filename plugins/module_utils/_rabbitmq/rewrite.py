"""What a replay changes in a message: its retries, its queue's name, the patch and the header `x-recovery`."""

from __future__ import annotations

import re
import time
from typing import Any

from . import json_text
from .message import Message, stamp
from .options import Params

_RETRIES = re.compile(rb'("retries"\s*:\s*)\d+')
_NO_RETRIES = {"options": {"retries": 0}}


class Rewrite:
    def __init__(self, params: Params) -> None:
        self._patch = None if params["patch"] is None else json_text.from_option(params["patch"], "patch")
        self._reset_retries: bool = params["reset_retries"]
        self._track: bool = params["track"] or params["max_replays"] is not None
        self._run_id: str | None = params["run_id"]

    def can_patch(self, message: Message) -> bool:
        if self._patch is None:
            return True
        call = message.celery_call
        if call:
            return set(self._patch) <= set(call) and None not in self._patch.values()
        return isinstance(message.payload, dict)

    def properties(self, message: Message) -> bytes:
        properties = message.properties
        changes: dict[str, object] = {}
        if self._reset_retries and b"task" in properties.table and properties.header("retries"):
            changes["retries"] = 0
        if self._track:
            changes["x-recovery"] = self._tracking(message)
        return properties.with_headers(changes) if changes else properties.raw

    def body(self, message: Message, destination: str) -> bytes:
        """The very bytes that came, unless something in them has to change."""
        body = message.body
        if self._patch is None and b'"actor_name"' not in body:
            return body
        changes = self._job_changes(message, destination)
        if self._patch is None and not changes:
            return body
        if self._patch is None and changes == _NO_RETRIES and body.count(b'"retries"') == 1:
            found = _RETRIES.search(body)
            if found:
                return body[: found.end(1)] + b"0" + body[found.end() :]
        call = message.celery_call
        before = call or message.payload
        after = json_text.merge_patch(json_text.merge_patch(before, changes), self._patch or {})
        if json_text.dumps(after) == json_text.dumps(before):
            return body
        return json_text.dumps(list(after.values()) if call else after).encode()

    def _tracking(self, message: Message) -> dict[str, object]:
        first = message.tracked("first_failed_at")
        if not (first and isinstance(first, str) and first.isascii()):
            first = stamp(message.died_at) or stamp(time.time())
        return {"replays": message.replays + 1, "first_failed_at": first, "run_id": self._run_id}

    def _job_changes(self, message: Message, destination: str) -> dict[str, Any]:
        """For a message of Remoulade or Dramatiq. Their workers acknowledge and retry on the queue that it names."""
        changes: dict[str, Any] = {}
        payload = message.payload
        if isinstance(payload, dict) and "actor_name" in payload and isinstance(payload.get("options"), dict):
            retries = payload["options"].get("retries")
            if self._reset_retries and retries and isinstance(retries, int):
                changes["options"] = {"retries": 0}
            if self._track:
                changes.setdefault("options", {})["x-recovery"] = self._tracking(message)
            if payload.get("queue_name", destination) != destination:
                changes["queue_name"] = destination
        return changes
