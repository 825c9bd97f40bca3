"""Commands to paste into a shell. They reach the hosts as this run did, and hold no secret."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from ansible import context

from .._fleet.settings import KINDS, Lookup, plain


class Commands:
    def __init__(self, lookup: Lookup, kinds: Sequence[str] = KINDS) -> None:
        given = context.CLIARGS
        pairs = [("-i", source) for source in plain(lookup("ansible_inventory_sources")) or ()]
        # Variables that were typed out may be secrets, or decisions that belong to this run only.
        pairs += [("-e", text) for text in given.get("extra_vars") or () if text.startswith("@")]
        pairs += [("--vault-id", name) for name in given.get("vault_ids") or ()]
        pairs += [("--vault-password-file", name) for name in given.get("vault_password_files") or ()]
        pairs += [("-u", given["remote_user"])] if given.get("remote_user") else []
        self._access = [word for pair in pairs for word in pair] + (["--become"] if given.get("become") else [])
        self._limit = plain(lookup("ansible_limit"))
        self._tags = [] if set(kinds) == set(KINDS) else ["--tags", ",".join(kinds)]
        kept = {name: plain(lookup(name)) for name in ("recovery_rate", "recovery_run_id")}
        self._safeguards = {name: value for name, value in kept.items() if value is not None}

    def playbook(self, name: str, *options: str, limit: str | None = None, **variables: Any) -> str:
        """Without `limit`, for the same hosts as this run. A `recover` also keeps its stores, rate and run id."""
        if name == "recover":
            options, variables = (*self._tags, *options), {**self._safeguards, **variables}
        limit = limit or self._limit
        words = ["ansible-playbook", *self._access, f"outage.recovery.{name}", *(["--limit", limit] if limit else [])]
        return shlex.join([*words, *options, *(["-e", _json(variables)] if variables else [])])

    def without(self, name: str, host: str, *options: str) -> str:
        return self.playbook(name, *options, limit=f"{self._limit or 'all'},!{host}")

    def module(self, hosts: Sequence[str], name: str, /, **args: Any) -> str:
        return shlex.join(
            ["ansible", ",".join(hosts), *self._access, "-m", name, *(["-a", _json(args)] if args else [])]
        )

    def undo(self, host: str, run_id: str) -> str:
        return self.playbook("flush", limit=host, recovery_flush_undo=run_id)


def _json(value: Mapping[str, Any]) -> str:
    return json.dumps(_never_templated(value))


def _never_templated(value: Any) -> Any:
    """Ansible evaluates Jinja in what is typed on its command line, and an id is whatever its sender chose."""
    if isinstance(value, Mapping):
        return {name: _never_templated(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_never_templated(inner) for inner in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) and re.search(r"\{[{%#]|^#jinja2", value) else value
