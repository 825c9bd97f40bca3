"""Which queues an exchange passes a message to, by its bindings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

OWN_PREFIX = "outage.recovery."  # Of all that the collection declares.
_BY_KEY_ALONE = ("direct", "fanout", "topic")


class Exchange(NamedTuple):
    type: str
    alternate: str | None  # It gets what no binding takes.


class Binding(NamedTuple):
    source: str
    key: str
    destination: str
    to_queue: bool  # Else it leads to an exchange.
    arguments: Mapping[str, object] | None = None


class Reach(NamedTuple):
    queues: frozenset[str]
    is_exact: bool  # Else the message reaches some of these, by headers or by a key that is not known.


class Routing:
    def __init__(self, exchanges: Mapping[str, Exchange], bindings: Iterable[Binding]) -> None:
        self._exchanges = exchanges
        self._from: defaultdict[str, defaultdict[str, list[Binding]]] = defaultdict(lambda: defaultdict(list))
        self._into: defaultdict[str, list[Binding]] = defaultdict(list)
        for binding in bindings:
            self._from[binding.source][binding.key].append(binding)
            if binding.to_queue and not binding.source.startswith(OWN_PREFIX):
                self._into[binding.destination].append(binding)
        self.reach = lru_cache(maxsize=4096)(self.reach_with)

    def keys_of(self, queue: str) -> set[str] | None:
        """The routing keys with which a message can arrive there. None if that could be any."""
        keys = {queue}
        for binding in self._into[queue]:
            kind = self._exchanges[binding.source].type if binding.source in self._exchanges else "direct"
            if kind != "direct" and not (kind == "topic" and {"*", "#"}.isdisjoint(binding.key.split("."))):
                return None
            keys.add(binding.key)
        return keys

    def reach_with(self, exchange: str, key: str | None, headers: Mapping[str, object] | None = None) -> Reach:
        """None stands for any key, or any headers."""
        queues: set[str] = set()
        is_exact, ahead, seen = key is not None, [exchange], set()
        while ahead:
            name = ahead.pop()
            if name == "":
                queues.update([key] if key else ())
            if name == "" or name in seen or name not in self._exchanges:
                continue
            seen.add(name)
            kind, alternate = self._exchanges[name]
            taken, by_headers = self._taken(name, kind, key), kind == "headers" and headers is not None
            is_exact &= kind in _BY_KEY_ALONE or by_headers
            if by_headers:
                taken = [binding for binding in taken if _headers_match(binding.arguments or {}, headers or {})]
            queues.update(binding.destination for binding in taken if binding.to_queue)
            ahead += [binding.destination for binding in taken if not binding.to_queue]
            is_sure = kind == "fanout" or by_headers or (key is not None and kind in _BY_KEY_ALONE)
            if alternate and not (taken and is_sure):
                ahead.append(alternate)
        return Reach(frozenset(queues), is_exact)

    def _taken(self, exchange: str, kind: str, key: str | None) -> list[Binding]:
        by_key = self._from[exchange]
        if key is not None and kind == "direct":
            return by_key.get(key, [])
        return [
            binding
            for pattern, bindings in by_key.items()
            if key is None or kind != "topic" or _topic_matches(pattern, key)
            for binding in bindings
        ]


def _headers_match(arguments: Mapping[str, object], headers: Mapping[str, object]) -> bool:
    mode = str(arguments.get("x-match", "all"))
    names = (name for name in arguments if name != "x-match" and (mode.endswith("-with-x") or name[:2] != "x-"))
    matches = (name in headers and arguments[name] in (None, headers[name]) for name in names)
    return any(matches) if mode.startswith("any") else all(matches)


def _topic_matches(pattern: str, key: str) -> bool:
    if "*" not in pattern and "#" not in pattern:
        return pattern == key
    words = key.split(".") if key else []
    ends = {0}  # How many words the pattern can have matched so far.
    for part in pattern.split("."):
        if part == "#":
            ends = set(range(min(ends), len(words) + 1))
        else:
            ends = {end + 1 for end in ends if end < len(words) and part in ("*", words[end])}
        if not ends:
            return False
    return len(words) in ends
