"""`receiver_health`: ask a receiver a few times whether it is healthy."""

from __future__ import annotations

import time
from typing import Any

from .diagnosis import why_unhealthy


def check_health(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    trouble = why_unhealthy(params["receiver"], url=params["url"])
    for dummy in range(1, params["max_consecutive_failures"]):
        if trouble:
            time.sleep(1)
            trouble = why_unhealthy(params["receiver"], url=params["url"])
    return {"healthy": trouble is None, "cause": trouble}
