"""The management API: the queues with their settings and statistics, and the exchanges with their bindings."""

from __future__ import annotations

import base64
import http.client
import json
import re
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from ..._common.errors import RecoveryError
from ..options import Server
from ..protocol.address import Address, split_url, tls_context
from .routing import Binding, Exchange, Routing

_Json = dict[str, Any]
# Without statistics, the API answers from the queue's own record, and so is never out of date.
_SETTINGS = (
    "disable_stats=true&columns=name,type,arguments,exclusive,auto_delete,durable,state,leader,online,members,"
    "policy,effective_policy_definition"
)
_STATISTICS = (
    "columns=name,messages,messages_ready,messages_unacknowledged,messages_dlx,message_bytes_ready,consumers,"
    "message_stats.ack,message_stats.deliver_get"
)
_SECONDS_FOR_A_GUESS = 3
STATISTICS_AGE = 10  # Seconds that they can lag, by default.


class Description(NamedTuple):
    type: str
    exclusive: bool
    auto_delete: bool
    durable: bool
    is_up: bool
    leader: str | None
    # By a policy's name for each setting: the queue's own argument, and the value of the policy that is in effect.
    arguments: _Json
    policy: _Json

    def setting(self, name: str) -> Any:
        return self.arguments.get(name, self.policy.get(name))

    @property
    def dead_letter_exchange(self) -> str | None:
        exchange = self.setting("dead-letter-exchange")
        return exchange if isinstance(exchange, str) else None

    def least(self, name: str) -> int | None:
        values = (self.arguments.get(name), self.policy.get(name))
        return min((value for value in values if isinstance(value, int) and value >= 0), default=None)


class Statistics(NamedTuple):
    """They are some seconds old."""

    total: int
    ready: int
    unacknowledged: int
    held_dead_letters: int
    ready_bytes: int
    consumers: int
    delivered: int
    acknowledged: int


class Management:
    def __init__(self, server: Server, address: Address, url: str) -> None:
        self._url = parts = split_url(url, "management_url", ("http", "https"))
        if address.tls and parts.scheme == "http" and not parts.username:
            raise RecoveryError(
                "The broker is reached with TLS, but management_url would send its password in clear text. "
                "Use https://, or give management_url a login of its own."
            )
        self._server, self._vhost_name, self._vhost = server, address.vhost, quote(address.vhost, safe="")
        self._user = unquote(parts.username) if parts.username else address.user
        password = unquote(parts.password) if parts.password else address.password
        self._login = base64.b64encode(f"{self._user}:{password}".encode()).decode()
        self._timeout = server.timeout if server.management_url else min(server.timeout, _SECONDS_FOR_A_GUESS)
        self._policies = {policy["name"]: policy["definition"] for policy in self._list(f"policies/{self._vhost}")}
        self._timeout = server.timeout

    @cached_property
    def queues(self) -> dict[str, Description]:
        return {queue["name"]: self._described(queue) for queue in self._list(f"queues/{self._vhost}?{_SETTINGS}")}

    @cached_property
    def statistics(self) -> dict[str, Statistics]:
        """A new queue has none yet, and none has any where they are turned off."""
        listed = self._list(f"queues/{self._vhost}?{_STATISTICS}")
        return {queue["name"]: found for queue in listed if (found := _statistics(queue))}

    def describe_now(self, name: str) -> Description | None:
        queue = self._get(f"queues/{self._vhost}/{quote(name, safe='')}?{_SETTINGS}")
        if queue and "effective_policy_definition" not in queue:  # Older brokers name the policy only in a list.
            page = self._get(f"queues/{self._vhost}?{_SETTINGS}&page=1&page_size=500&name={quote(name, safe='')}")
            listed = (page or {}).get("items", ())
            everywhere = listed if len(listed) < 500 else self._list(f"queues/{self._vhost}?{_SETTINGS}")
            queue = next((one for one in everywhere if one["name"] == name), None)
        return self._described(queue) if queue else None

    def statistics_now(self, name: str) -> Statistics | None:
        return _statistics(self._get(f"queues/{self._vhost}/{quote(name, safe='')}?{_STATISTICS}") or {})

    @cached_property
    def routing(self) -> Routing:
        exchanges = {}
        for one in self._list(f"exchanges/{self._vhost}?disable_stats=true&columns=name,type,arguments,policy"):
            settings = {**self._policies.get(one.get("policy"), {}), **(one.get("arguments") or {})}
            exchanges[one["name"]] = Exchange(one["type"], settings.get("alternate-exchange"))
        listed = self._list(f"bindings/{self._vhost}?columns=source,routing_key,destination,destination_type,arguments")
        bindings = [
            Binding(
                one["source"],
                one["routing_key"],
                one["destination"],
                one["destination_type"] == "queue",
                one.get("arguments") or None,
            )
            for one in listed
        ]
        return Routing(exchanges, bindings)

    def alarms(self) -> list[str]:
        found = self._get("health/checks/alarms") or {}
        return sorted({f"low on {alarm['resource']}" for alarm in found.get("alarms", ())})

    def _described(self, queue: _Json) -> Description:
        kind, members, online = queue.get("type", "classic"), queue.get("members"), queue.get("online") or ()
        has_leader = not members or (2 * len(online) > len(members) and queue.get("leader") in online)
        policy = queue.get("effective_policy_definition")
        return Description(
            type=kind,
            exclusive=bool(queue.get("exclusive")),
            auto_delete=bool(queue.get("auto_delete")),
            durable=bool(queue.get("durable")),
            is_up=has_leader and queue.get("state") not in ("down", "crashed", "stopped", "minority"),
            leader=queue.get("leader"),
            arguments={key.removeprefix("x-"): value for key, value in (queue.get("arguments") or {}).items()},
            policy=self._policy_by_name(queue) if policy is None else policy or {},
        )

    def _policy_by_name(self, queue: _Json) -> _Json:
        """Older brokers name the policy that is in effect, but not the operator policy. That can only lower numbers."""
        definition = dict(self._policies.get(queue.get("policy"), {}))
        for policy in self._operator_policies:
            if _may_match(policy["pattern"], queue["name"]):
                for key, value in policy["definition"].items():
                    own = definition.get(key, value)
                    definition[key] = min(own, value) if isinstance(value, int) and isinstance(own, int) else value
        return definition

    @cached_property
    def _operator_policies(self) -> list[_Json]:
        return self._list(f"operator-policies/{self._vhost}")

    def _list(self, path: str) -> list[_Json]:
        found = self._get(path)
        if not isinstance(found, list):
            raise self._error(f"it has no virtual host {self._vhost_name!r}, or it is not RabbitMQ's")
        return found

    def _get(self, path: str) -> Any:
        url, host = self._url, self._url.hostname or ""
        client = (
            http.client.HTTPSConnection(host, url.port, timeout=self._timeout, context=tls_context(self._server))
            if url.scheme == "https"
            else http.client.HTTPConnection(host, url.port, timeout=self._timeout)
        )
        base = url.path.rstrip("/").removesuffix("/api")
        try:
            client.request("GET", f"{base}/api/{path}", headers={"Authorization": f"Basic {self._login}"})
            reply = client.getresponse()
            if reply.status in (401, 403):
                raise self._error(f"it turned away the user {self._user!r}, who needs the tag `management`")
            failed_check = reply.status == 503 and path.startswith("health/")
            if reply.status not in (200, 404) and not failed_check:
                raise self._error(f"it answered {reply.status} {reply.reason}")
            return None if reply.status == 404 else json.load(reply)
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise self._error(str(error)[:200]) from None
        finally:
            client.close()

    def _error(self, why: str) -> ManagementError:
        return ManagementError(f"Cannot use the management API at {self._url.netloc.rpartition('@')[2]}: {why}.")


class ManagementError(RecoveryError):
    pass


def _statistics(queue: _Json) -> Statistics | None:
    if queue.get("messages") is None:
        return None
    names = (
        "messages",
        "messages_ready",
        "messages_unacknowledged",
        "messages_dlx",
        "message_bytes_ready",
        "consumers",
    )
    rates = queue.get("message_stats") or {}
    return Statistics._make(
        [*(queue.get(name) or 0 for name in names), rates.get("deliver_get", 0), rates.get("ack", 0)]
    )


def _may_match(pattern: str, name: str) -> bool:
    if not re.search(r"\[:\w+:\]", pattern):  # Python would take a class such as [:digit:] for single letters.
        with suppress(re.error):
            return re.search(pattern, name) is not None
    return True
