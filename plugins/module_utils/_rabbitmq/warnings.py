"""What a task says about dead letters that it leaves alone, or cannot find."""

from __future__ import annotations

import json

from .._common.text import some
from .finding.layout import Layout

_MOST = 10


def about_unnamed(layout: Layout, expects_some: bool) -> list[str]:
    found = []
    for name, failures in layout.failures.items():
        owners = [owner for owner in failures.owners if owner in layout.queues]
        if not failures.is_named and owners and layout.counts.get(name, (0,))[0]:
            mapping = json.dumps({name: owners if owners[1:] else owners[0]}, ensure_ascii=False)
            found.append(
                f"{name!r} holds failures of {some(owners, 3)}, and is left alone. To work on it, give "
                f"`dead_letters: {mapping}`."
            )
    bare = [queue.name for queue in layout.queues.values() if not queue.failures] if expects_some else []
    advice = f"No dead-letter queue is known for {some(bare)}. If there is one, give it in dead_letters."
    return found[:_MOST] + ([advice] if bare and not any(one.is_named for one in layout.failures.values()) else [])
