"""rabbitmq_export: copy dead letters to a file of JSON Lines."""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Iterator
from typing import Any

from .._common.directory import Access, Directory
from .._common.errors import RecoveryError
from .._delivery.pacing import Budget
from . import json_text
from .broker import Broker
from .filters import Filters, resolve_times
from .layout import DeadLetters, Layout
from .message import Message
from .options import Params
from .peek import peek, why_not_peek
from .session import await_turn
from .summary import describe_message


def export(params: Params, check_mode: bool) -> dict[str, Any]:
    filters, budget = Filters(params, resolve_times(params)), Budget(params["limit"])
    parent, name = os.path.split(os.path.abspath(params["dest"]))
    directory = Directory.find(parent)
    if directory is None or os.path.isdir(params["dest"]):
        raise RecoveryError(f"dest is {params['dest']}. Name a file in a directory that exists.")
    with directory, Broker(params) as broker:
        broker.use_management()
        layout = Layout.find(broker, params)
        for dead in sorted(layout.dead_letters):
            if not await_turn(broker, dead.name, to_look=True):
                raise RecoveryError(f"Another task is at work on {dead.name!r}. Export when it has finished.")
        sources = [dead for dead in layout.dead_letters if broker.ready(dead.name)]
        for refusal in filter(None, (why_not_peek(broker, dead.name) for dead in sources)):
            raise RecoveryError(f"{refusal} Or replay them to a classic queue, with `destination`.")
        old, new = hashlib.sha256(), hashlib.sha256()
        existing = directory.stat(name)
        for line in directory.lines(name):
            old.update(line)

        def lines() -> Iterator[bytes]:
            for dead in sources:
                for line in _lines(broker, dead, None if params["queues"] is None else layout.names, filters, budget):
                    new.update(line)
                    yield line

        draft = f".{name}.writing"
        if check_mode:
            sum(1 for dummy in lines())
        else:
            owner = Access.of(existing) if existing else directory.access_beside()._replace(mode=0o600)
            try:
                directory.discard_unfinished(name)
                directory.write_new(draft, lines(), owner)
                if not existing or old.digest() != new.digest():
                    directory.rename(draft, name)
                    directory.sync()
            finally:
                directory.discard_unfinished(name)
        changed = not existing or old.digest() != new.digest()
        warnings = [] if params["all_queues"] else layout.without_dead_letters()
        return {"changed": changed, "exported": budget.spent, "dest": params["dest"], "warnings": warnings}


def _lines(
    broker: Broker, dead: DeadLetters, named: list[str] | None, filters: Filters, budget: Budget
) -> Iterator[bytes]:
    with peek(broker, dead.name, broker.ready(dead.name)) as messages:
        for message in messages:
            if not budget.allowed(1):
                break
            origin = dead.origin(message)
            if filters.accept(message) and (named is None or origin is None or origin in named):
                budget.spend()
                yield (json_text.dumps({"queue": origin, "source": dead.name, **_content(message)}) + "\n").encode()


def _content(message: Message) -> dict[str, Any]:
    readable = {} if message.payload is json_text.NOT_JSON else {"message": message.payload}
    return {
        **describe_message(message),
        **readable,
        "headers": message.properties.headers,
        "properties": message.properties.fields,
        "body_base64": base64.b64encode(message.body).decode(),
    }
