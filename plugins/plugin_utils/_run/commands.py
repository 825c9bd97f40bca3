"""Commands to paste into a shell. They reach the hosts as this run did, and hold no secret."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ansible import context

from ...module_utils._common.errors import RecoveryError
from ...module_utils._survey.entries import Entry
from .._text import few
from .run_state import digest
from .secrets import Secrets, without_secrets
from .settings import as_list
from .state import HostState, QueueStore
from .step import Step

# What keeps a recover narrow or gentle. A command that repeats it must not be wider than it was.
_SAFEGUARDS = (
    "rate",
    "run_id",
    "canary",
    "limit",
    "verify",
    "store",
    "replay_options",
    "search",
    "cause",
    "dead_letters",
)
_URL_ID = "recovery_url_id"
_PLAIN = re.compile(r"""[^"'\\{}#]+""")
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
    def __init__(self, step: Step, fleet: Sequence[HostState], tags: Sequence[str] = ()) -> None:
        given, settings = context.CLIARGS, step.settings
        pairs = [("-i", source) for source in settings.get("ansible_inventory_sources") or ()]
        # Of the variables that were typed out, only those that say where the stores are belong to more than this run.
        pairs += [("-e", text) for text in given.get("extra_vars") or () if text.startswith("@")]
        secret = {name for state in fleet for name, is_secret in state.typed.items() if is_secret}
        plain = sorted({name for state in fleet for name in state.typed} - secret)
        pairs += [("-e", text) for text in _assignments({name: settings.get(name) for name in plain})]
        self._from_environment = [_from_environment(name, settings.get(name)) for name in sorted(secret)]
        ids = {tuple(state.url_ids) for state in fleet if state.url_ids}
        self._url_ids = ["-e", f"{_URL_ID}={','.join(ids.pop())}"] if len(ids) == 1 else []
        pairs += [("--vault-id", name) for name in given.get("vault_ids") or ()]
        pairs += [("--vault-password-file", name) for name in given.get("vault_password_files") or ()]
        pairs += [(flag, given[name]) for name, flag in _VALUES.items() if given.get(name)]
        pairs += [("-c", given["connection"])] if given.get("connection") not in (None, "ssh") else []
        self._access = [word for pair in pairs for word in pair]
        self._access += [flag for name, flag in _SWITCHES.items() if given.get(name)]
        self._stores = {store.name for state in fleet for store in state.stores}
        self._limit = settings.get("ansible_limit")
        self._tags = ["--tags", ",".join(tags)] if tags else []
        self.safeguards_of = {state.host: state.safeguards for state in fleet if state.stores}
        # What differs between hosts is in the inventory. In a command, one host's value would override the others'.
        first, *others = list(self.safeguards_of.values()) or [{}]
        self.safeguards = {name: one for name, one in first.items() if all(its.get(name) == one for its in others)}

    def playbook(self, name: str, *options: str, limit: str | None = None, **variables: Any) -> str:
        """Without `limit`, for the same hosts as this run."""
        limit = limit or self._limit
        words = [*self._url_ids, f"outage.recovery.{name}", *(["--limit", limit] if limit else []), *options]
        variables = {name: value for name, value in variables.items() if value is not None}
        return self._line(
            ["ansible-playbook"], [*words, *(w for text in _assignments(variables) for w in ("-e", text))]
        )

    def recover(self, *options: str, limit: str | None = None, **variables: Any) -> str:
        """With this run's tags and safeguards. A variable that is None takes one of them out."""
        return self.playbook("recover", *self._tags, *options, limit=limit, **{**self.safeguards, **variables})

    def only(self, name: str) -> dict[str, Any]:
        """The variable that keeps a command to the store of this name, if the run has seen any other."""
        return {"recovery_store": name} if len(self._stores) > 1 or "recovery_store" in self.safeguards else {}

    def hosts_but(self, host: str) -> str:
        return f"{self._limit or 'all'},!{host}"

    def module(self, hosts: Sequence[str], name: str, /, **args: Any) -> str:
        return self._line(["ansible", ",".join(hosts)], ["-m", name, *(["-a", _json(args)] if args else [])])

    def module_on(self, host: str, store: QueueStore, name: str, /, **args: Any) -> str:
        """With the store's connection options, which Ansible looks up itself, as they may be secret."""
        connection = {key: f"{{{{ {expression} }}}}" for key, expression in store.connection.items()}
        words = ["-m", name, "-a", json.dumps({**connection, **_never_templated(args)})]
        return self._line(
            ["ansible", host], [*words, *(["-e", json.dumps(_ON_CONTROLLER)] if store.on_controller else [])]
        )

    def _line(self, program: Sequence[str], words: Sequence[str]) -> str:
        return " ".join([shlex.join([*program, *self._access]), *self._from_environment, shlex.join(words)])

    def undo(self, run_id: str, **variables: Any) -> str:
        return self.playbook("restore", recovery_run_id=run_id, **variables)


def typed_variables(step: Step, names: Iterable[str]) -> dict[str, bool]:
    """Those of `names` that were typed on the command line, each with whether it holds a secret."""
    return {name: step.secrets.are_in(step.settings.get(name)) for name in names if name in step.settings.typed}


def check_url_ids(step: Step, state: HostState, secret_keys: Collection[str]) -> None:
    """A command reads a URL that has a secret from the environment, which may have another server's by then.

    So it carries an id of each such value, and this refuses the run if no typed variable has that id.
    """
    ids = {name: digest(without_secrets(step.settings.get(name), secret_keys))[:6] for name in state.typed}
    given = as_list(step.settings.text(_URL_ID) or [])
    state.url_ids = given or [ids[name] for name, is_secret in state.typed.items() if is_secret]
    if not set(given) <= set(ids.values()):
        names = [name.upper() for name, is_secret in state.typed.items() if is_secret and ids[name] not in given]
        raise RecoveryError(
            f"This command was printed for another URL than the one in {' or '.join(names) or 'the environment'}. "
            "Nothing was read or changed. Export the URL of the run that printed it. If yours leads to the same "
            f"server, leave out {_URL_ID}."
        )


def read_safeguards(step: Step, secret_keys: Collection[str]) -> Entry:
    """Commands repeat them, so they may hold no secret."""
    names = (f"recovery_{name}" for name in _SAFEGUARDS)
    values = {name: step.settings.get(name) for name in names if step.settings.is_set(name)}
    options, secrets = values.get("recovery_replay_options"), Secrets()
    secrets.add(options, secret_keys)
    if secrets.are_in(options):
        raise RecoveryError(
            "recovery_replay_options holds a secret, which the report's commands would show. Put it into the entry."
        )
    return {name: value for name, value in values.items() if value is not None}


def warn_of_left_out(step: Step, known: Collection[str]) -> list[str]:
    """Nothing says whether a user's own variable is a secret, so no command repeats it."""
    names = sorted(step.settings.typed.difference(known))
    return [f"The printed commands lack what this run was given with -e: {few(names, 10)}. Add it."] if names else []


def _from_environment(name: str, value: object) -> str:
    """The shell refuses the command until the secret is in its environment."""
    if isinstance(value, str):
        return f"-e \"{name}='${{{name.upper()}:?export it first}}'\""
    return f'-e "{{{name}: ${{{name.upper()}:?export it first, as JSON}}}}"'


def _assignments(variables: Mapping[str, Any]) -> list[str]:
    """The values for `-e`: `name=value` wherever Ansible reads that back unchanged, and JSON for the rest."""
    texts, others = [], {}
    for name, value in variables.items():
        text = json.dumps(value) if isinstance(value, (bool, int, float)) else value
        if isinstance(text, str) and text.isprintable() and text == text.strip() and _PLAIN.fullmatch(text):
            texts.append(f'{name}="{text}"' if " " in text else f"{name}={text}")
        else:
            others[name] = value
    return texts + ([_json(others)] if others else [])


def _json(value: Mapping[str, Any]) -> str:
    return json.dumps(_never_templated(value))


def _never_templated(value: Any) -> Any:
    """Ansible evaluates Jinja in what is typed on its command line, and an id is whatever its sender chose."""
    if isinstance(value, Mapping):
        return {name: _never_templated(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_never_templated(inner) for inner in value]
    return {"__ansible_unsafe": value} if isinstance(value, str) and re.search(r"\{[{%#]|^#jinja2", value) else value
