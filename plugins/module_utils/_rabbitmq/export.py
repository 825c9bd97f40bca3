"""rabbitmq_export: copy dead letters to a file of JSON Lines."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

from .._common.errors import RecoveryError
from .._common.export_dest import save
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
    with Broker(params) as broker:
        broker.use_management()
        layout = Layout.find(broker, params)
        for dead in sorted(layout.dead_letters):
            if not await_turn(broker, dead.name, to_look=True):
                raise RecoveryError(f"Another task is at work on {dead.name!r}. Export when it has finished.")
        sources = [dead for dead in layout.dead_letters if broker.ready(dead.name)]
        for refusal in filter(None, (why_not_peek(broker, dead.name) for dead in sources)):
            raise RecoveryError(f"{refusal} Or replay them to a classic queue, with `destination`.")
        named = None if params["queues"] is None else layout.names
        lines = (line for dead in sources for line in _lines(broker, dead, named, filters, budget))
        changed = save(params["dest"], lines, params["force"], check_mode)
        warnings = layout.warnings(bare_is_usual=params["all_queues"])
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
                yield (json_text.dumps({"queue": origin, "source": dead.name, **content_of(message)}) + "\n").encode()


def content_of(message: Message) -> dict[str, Any]:
    is_json = message.payload is not json_text.NOT_JSON and json_text.is_standard(message.payload)
    readable = {"message": message.payload} if is_json else {}
    return {
        **describe_message(message),
        **readable,
        "headers": message.properties.headers,
        "properties": message.properties.fields,
        "body_base64": base64.b64encode(message.body).decode(),
    }
