"""`receiver_health`: say whether a receiver is healthy, without delivering anything."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any, TypedDict

from .._common.errors import RecoveryError
from .building import build_receiver
from .exchange import Endpoint
from .health import Check, Health
from .options import DeliveryParams
from .outcome import Outcome


class HealthParams(DeliveryParams):
    url: str | None


class HealthResult(TypedDict):
    healthy: bool
    cause: str | None


def check_health(params: HealthParams, check_mode: bool) -> HealthResult:
    trouble = why_unhealthy(params["receiver"], url=params["url"])
    for dummy in range(1, params["max_consecutive_failures"]):
        if trouble:
            time.sleep(1)
            trouble = why_unhealthy(params["receiver"], url=params["url"])
    return {"healthy": trouble is None, "cause": trouble}


def why_unhealthy(options: Mapping[str, Any] | None, timeout: float = 4.0, url: str | None = None) -> str | None:
    """None if it is healthy. Options that no waiting would mend raise RecoveryError.

    No options mean the default receiver. A `url` is asked in its place, with its TLS options and without its headers.
    """
    if url:
        if options:
            build_receiver(options).close()
        endpoint = Endpoint(url, options or {}, "url")
        trouble = Health(endpoint, [Check(endpoint.target)], {}).now(timeout)
    else:
        with closing(build_receiver(options or {"type": "palace"})) as receiver:
            trouble = receiver.examine(timeout)
    if trouble and trouble.outcome is Outcome.MISCONFIGURED:
        raise RecoveryError(f"The receiver is misconfigured: {trouble}. Correct it and run again.")
    return str(trouble) if trouble else None
