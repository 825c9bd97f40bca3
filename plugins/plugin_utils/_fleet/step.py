"""What every step has at hand: the host's settings, its page of the notebook, and a way to call modules."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.action import ActionBase

from ...module_utils._common.errors import RecoveryError
from .._progress import say
from .._report.text import one_line
from .notebook import JOURNAL, Notebook, Page, Store
from .remote import Remote
from .settings import Entry, Settings, as_number, plain


class Step:
    def __init__(self, action: ActionBase, task_vars: dict[str, Any], role: str, kinds: list[str]) -> None:
        self._action = action
        self._task_vars = task_vars
        self._open_pages: dict[str, Page] = {}
        self.role: str = plain(role)
        self.kinds: list[str] = plain(kinds)
        self.check_mode = bool(action._task.check_mode)
        self.host: str = plain(task_vars["inventory_hostname"])
        self.fleet: list[str] = plain(task_vars["ansible_play_hosts_all"])
        self.batch: list[str] = plain(task_vars["ansible_play_batch"])
        self.notebook = Notebook(role, task_vars["ansible_play_name"], self.fleet)
        self.task_key = (action._task._uuid, self.batch[0])  # The same for all hosts that run this task together.

    def variable(self, name: str) -> Any:
        try:
            return self._action._templar.template(self._task_vars.get(name))
        except AnsibleError as error:
            raise RecoveryError(f"{name} cannot be evaluated: {error}") from error

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.variable)

    @cached_property
    def remote(self) -> Remote:
        return Remote(self._action, self._task_vars, self.settings.secrets)

    @property
    def page(self) -> Page:
        return self.pages([self.host])[0]

    def new_page(self) -> Page:
        self._open_pages[self.host] = Page(self.host, kinds=self.kinds)
        return self.page

    def pages(self, hosts: Iterable[str]) -> list[Page]:
        """Of those hosts that were surveyed. Changes to them are saved when the step ends."""
        pages = [self._open_pages.get(host) or self.notebook.read("page", host) for host in hosts]
        self._open_pages.update({page.host: page for page in pages if page})
        return [page for page in pages if page]

    def later_hosts(self) -> list[str]:
        """Those that `serial` has not come to yet."""
        alive = plain(self._task_vars["ansible_play_hosts"])
        surveyed = {page.host for page in self.pages(alive)}
        return [host for host in alive if host not in surveyed and host not in self.batch]

    def save(self) -> None:
        for page in self._open_pages.values():
            self.notebook.write(page, "page", page.host)

    def outcome(self) -> dict[str, Any]:
        return self.remote.outcome if "remote" in vars(self) else {"changed": False}

    def deadline(self, variable: str) -> float:
        """One deadline for all hosts. Otherwise a fleet larger than `forks` would wait many times as long."""
        with self.notebook.alone("start", self.task_key):
            start: float = self.notebook.read("start", self.task_key) or time.monotonic()
            self.notebook.write(start, "start", self.task_key)
        return start + (self.settings.seconds(variable) or 0)

    def say(self, text: str) -> None:
        if not self._action._task.no_log:
            say(one_line(f"{self.host}: {text}"))

    def send(self, store: Store, module: str, args: Entry, counted: str) -> dict[str, Any]:
        """Call a module that delivers, within this host's share of the fleet's rate, and note what went wrong.

        `counted` names the result's count of what was sent.
        """
        rate = self.settings.rate
        share = rate / self.page.senders.get(store.kind, 1) if rate else None
        if share:
            args = {**args, "rate": min(share, as_number(args.get("rate", share), f"The rate of {store.name}"))}
        store.rate, start = args.get("rate"), time.monotonic()
        result = self.remote.call(
            module,
            {key: value for key, value in args.items() if key != "run_on"},
            on_controller=args.get("run_on") == "controller",
            progress=one_line(f"{self.host}: {store.kind} {store.name}"),
        )
        self.note(store, result)
        if share and not self.check_mode:
            # A module's first send does not wait, so many short runs in a row would beat the rate.
            sent = result.get(counted, 0)
            time.sleep(max(0, start + (len(sent) if isinstance(sent, list) else sent) / share - time.monotonic()))
        return result

    def note(self, store: Store, result: Mapping[str, Any]) -> None:
        store.handled = True
        for cause in result.get("causes", ()):
            if cause["outcome"] == "rejected" and store.kind == JOURNAL:
                continue  # The quarantine has that cause.
            store.causes[self.settings.secrets.mask(f"attempt failed: {cause['cause']}")] += cause["count"]
        if result["error"]:
            store.errors.append(result["error"])
        elif result.get("stopped") in ("limit", "deadline", "backlog"):
            store.actions.append(f"stopped by its {result['stopped']}")


def require(result: Mapping[str, Any]) -> None:
    if result["error"]:
        raise RecoveryError(result["error"])
