"""The management API: the list of queues, their arguments and policies, and what workers hold."""

from __future__ import annotations

import base64
import http.client
import json
import re
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from .._common.errors import RecoveryError
from .address import Address, split_url, tls_context
from .options import Params

_COLUMNS = "columns=name,type,arguments,exclusive,auto_delete,messages,messages_unacknowledged,message_bytes_ready"


class Description(NamedTuple):
    type: str
    auto_delete: bool
    # By a policy's name for it, every value that an argument or a policy gives a setting. The strictest one holds.
    settings: dict[str, list[Any]]
    # The rest are statistics: some seconds old, and absent on a new queue.
    total: int | None
    unacknowledged: int | None
    ready_bytes: int | None


class Binding(NamedTuple):
    exchange: str
    exchange_type: str | None
    key: str
    queue: str


class Management:
    def __init__(self, params: Params, address: Address) -> None:
        self._url = url = split_url(params["management_url"], "management_url", ("http", "https"))
        self._params = params
        self._vhost = quote(address.vhost, safe="")
        self._user = unquote(url.username) if url.username else address.user
        password = unquote(url.password) if url.password else address.password
        self._login = base64.b64encode(f"{self._user}:{password}".encode()).decode()
        self._queues: dict[str, Any] = {}
        self.forget()

    def forget(self) -> None:
        """Read the policies now, and each queue when it is next asked for."""
        self._queues.clear()
        self._policies = [self._list(f"{kind}/{self._vhost}") for kind in ("policies", "operator-policies")]

    def queue_names(self) -> list[str]:
        listed = self._list(f"queues/{self._vhost}?{_COLUMNS}")
        self._queues = {queue["name"]: queue for queue in listed}
        return sorted(queue["name"] for queue in listed if not queue.get("exclusive"))

    def describe(self, name: str) -> Description | None:
        if name not in self._queues:
            self._queues[name] = self._get(f"queues/{self._vhost}/{quote(name, safe='')}?{_COLUMNS}")
        queue = self._queues[name]
        if queue is None:
            return None
        kind = queue.get("type", "classic")
        settings = {key.removeprefix("x-"): [value] for key, value in (queue.get("arguments") or {}).items()}
        for policies in self._policies:
            for definition in _definitions(policies, name, kind):
                for key, value in definition.items():
                    settings.setdefault(key, []).append(value)
        statistics = map(queue.get, ("messages", "messages_unacknowledged", "message_bytes_ready"))
        return Description(kind, bool(queue.get("auto_delete")), settings, *statistics)

    @cached_property
    def bindings(self) -> list[Binding]:
        """With the one that each queue has to the default exchange."""
        types = {one["name"]: one["type"] for one in self._list(f"exchanges/{self._vhost}?columns=name,type")}
        return [
            Binding(one["source"], types.get(one["source"]), one["routing_key"], one["destination"])
            for one in self._list(f"bindings/{self._vhost}")
            if one["destination_type"] == "queue"
        ]

    def alarms(self) -> list[str]:
        found = self._get("health/checks/alarms") or {}
        return sorted({f"low on {alarm['resource']}" for alarm in found.get("alarms", ())})

    def _list(self, path: str) -> list[dict[str, Any]]:
        found = self._get(path)
        if not isinstance(found, list):
            raise self._error("it does not know this virtual host, or it is not RabbitMQ's")
        return found

    def _get(self, path: str) -> Any:
        url, timeout = self._url, self._params["timeout"]
        host = url.hostname or ""
        client = (
            http.client.HTTPSConnection(host, url.port, timeout=timeout, context=tls_context(self._params))
            if url.scheme == "https"
            else http.client.HTTPConnection(host, url.port, timeout=timeout)
        )
        base = url.path.rstrip("/").removesuffix("/api")
        try:
            client.request("GET", f"{base}/api/{path}", headers={"Authorization": f"Basic {self._login}"})
            reply = client.getresponse()
            if reply.status in (401, 403):
                raise self._error(f"it turned {self._user!r} away, who needs the tag `management`")
            failed_check = reply.status == 503 and path.startswith("health/")
            if reply.status not in (200, 404) and not failed_check:
                raise self._error(f"it answered {reply.status} {reply.reason}")
            return None if reply.status == 404 else json.load(reply)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise self._error(str(error)[:200]) from None
        finally:
            client.close()

    def _error(self, why: str) -> RecoveryError:
        where = self._url.netloc.rpartition("@")[2]
        return RecoveryError(f"Cannot use the management API at {where}: {why}. Mend management_url, or leave it out.")


def _definitions(policies: list[dict[str, Any]], name: str, kind: str) -> list[dict[str, Any]]:
    """The policy that holds for a queue, or all that tie. The queue's statistics say so only seconds later."""
    targets = ("all", "queues", f"{kind}_queues")
    matching = [policy for policy in policies if policy["apply-to"] in targets and _matches(policy["pattern"], name)]
    highest = max((policy["priority"] for policy in matching), default=0)
    return [policy["definition"] for policy in matching if policy["priority"] == highest]


def _matches(pattern: str, name: str) -> bool:
    if not re.search(r"\[:\w+:\]", pattern):  # Python would take a class such as [:digit:] for single letters.
        with suppress(re.error):
            return re.search(pattern, name) is not None
    raise RecoveryError(f"Python cannot read the policy pattern {pattern!r}. Simplify it, or leave management_url out.")
