"""Commands to paste into a shell. They reach the hosts as this run did, and hold no secret."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible import context

from .settings import Settings
from .state import Store

# What keeps a recover narrow or gentle. A command that repeats it must not be wider than it was.
_SAFEGUARDS = ("rate", "run_id", "canary", "limit", "verify", "store", "replay_options")
_VALUES = {"remote_user": "-u", "private_key_file": "--private-key"}
_SWITCHES = {"become": "--become", "ask_pass": "-k", "become_ask_pass": "-K", "ask_vault_pass": "--ask-vault-pass"}
_ON_CONTROLLER = {
    "ansible_connection": "local",
    "ansible_become": False,
    "ansible_python_interpreter": "{{ ansible_playbook_python }}",
}


@dataclass
class Advice:
    topic: str  # For programs. `why` is for people.
    why: str
    commands: list[str]
    first: bool = False  # It comes before the advice to recover, which would not help or would do harm without it.
    last: bool = False  # It is only another way to do what other advice does.


class Commands:
    def __init__(self, settings: Settings, tags: Sequence[str] = ()) -> None:
        given = context.CLIARGS
        pairs = [("-i", source) for source in settings.get("ansible_inventory_sources") or ()]
        # Variables that were typed out may be secrets, or decisions that belong to this run only.
        pairs += [("-e", text) for text in given.get("extra_vars") or () if text.startswith("@")]
        pairs += [("--vault-id", name) for name in given.get("vault_ids") or ()]
        pairs += [("--vault-password-file", name) for name in given.get("vault_password_files") or ()]
        pairs += [(flag, given[name]) for name, flag in _VALUES.items() if given.get(name)]
        pairs += [("-c", given["connection"])] if given.get("connection") not in (None, "ssh") else []
        self._access = [word for pair in pairs for word in pair]
        self._access += [flag for name, flag in _SWITCHES.items() if given.get(name)]
        self._limit = settings.get("ansible_limit")
        self._tags = ["--tags", ",".join(tags)] if tags else []
        kept = {f"recovery_{name}": settings.get(f"recovery_{name}") for name in _SAFEGUARDS}
        self.safeguards = {name: value for name, value in kept.items() if value is not None}

    def playbook(self, name: str, *options: str, limit: str | None = None, **variables: Any) -> str:
        """Without `limit`, for the same hosts as this run."""
        limit = limit or self._limit
        words = ["ansible-playbook", *self._access, f"outage.recovery.{name}", *(["--limit", limit] if limit else [])]
        variables = {name: value for name, value in variables.items() if value is not None}
        return shlex.join([*words, *options, *(["-e", _json(variables)] if variables else [])])

    def recover(self, *options: str, limit: str | None = None, **variables: Any) -> str:
        """With this run's tags and safeguards. A variable that is None takes one of them out."""
        return self.playbook("recover", *self._tags, *options, limit=limit, **{**self.safeguards, **variables})

    def hosts_but(self, host: str) -> str:
        return f"{self._limit or 'all'},!{host}"

    def module(self, hosts: Sequence[str], name: str, /, **args: Any) -> str:
        return shlex.join(
            ["ansible", ",".join(hosts), *self._access, "-m", name, *(["-a", _json(args)] if args else [])]
        )

    def module_with_entry(self, host: str, name: str, entry: str, store: Store[Any], /, **args: Any) -> str:
        """Takes the options `store.entry_keys` from `entry`, a variable and an index, as they may be secret."""
        borrowed = {key: f"{{{{ {entry}['{key}'] }}}}" for key in store.entry_keys}
        words = ["ansible", host, *self._access, "-m", name, "-a", json.dumps({**borrowed, **_never_templated(args)})]
        return shlex.join([*words, *(["-e", json.dumps(_ON_CONTROLLER)] if store.on_controller else [])])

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
