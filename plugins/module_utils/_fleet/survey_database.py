"""A database's part of `store_info`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .._common.errors import RecoveryError
from .._pgmq.info import describe
from .._pgmq.options import selection_options
from .._postgres.connection import connection_string
from .._postgres.options import connection_options
from .decisions import MOST_DECISIONS
from .reading import Reading

_QUESTIONS = {"group_by": ["actor_name", "status"], "samples": 0, "payloads": False, "reread_threshold": 3}
_CONNECT_SECONDS = 10


def read_database(entry: Mapping[str, Any]) -> Reading:
    params = _validated(entry)
    address = _address(params)
    try:
        info = describe({**params, **_QUESTIONS}, False)
    except RecoveryError as error:
        return Reading(error=str(error), address=address)
    runs = info["runs"] or []
    reading = Reading(
        time=info["database"]["now"],
        decisions=[_decision(run) for run in runs[:MOST_DECISIONS] if set(run["queues"]) & set(info["queues"])],
        notes=info["warnings"],
        address=address,
        instance=info["database"]["instance"],
        queues={name.lower(): _queue(queue, bool(params["status"])) for name, queue in info["queues"].items()},
        backups=[run["run_id"] for run in runs if run["backup"]],
    )
    reading.add_up(reading.queues)
    return reading


def _queue(queue: Mapping[str, Any], by_status: bool) -> dict[str, Any]:
    """A status filter says what counts as stuck. Without one, the selection also holds jobs that succeeded."""
    causes: Counter[str] = Counter()
    for group in queue["groups"]:
        actor, status = group["key"]["actor_name"], group["key"]["status"]
        if by_status or status == "Failure":
            causes[f"job {actor or 'without an actor'}: {status}"] += group["count"]
    return {
        "backlog": queue["jobs" if by_status else "failed_jobs"],
        "oldest": queue["oldest" if by_status else "oldest_failed"],
        "causes": dict(causes),
        "replayable": queue["jobs"],
        "active": queue["active"],
        "archived": queue["archived_total"],
    }


def _validated(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Options that only a replay has are left for the replay to check."""
    spec = {
        **connection_options(),
        **selection_options(),
        "lock_timeout": {"type": "float", "default": 5},
        "runs": {"type": "int", "default": MOST_DECISIONS},
    }
    checked = ArgumentSpecValidator(spec).validate({name: entry[name] for name in entry if name in (*spec, "queue")})
    if checked.error_messages:
        raise RecoveryError(" ".join(checked.error_messages))
    params: dict[str, Any] = checked.validated_parameters
    # Without a time-out, one silent server would stall the survey of the whole fleet for minutes.
    if "connect_timeout" not in connection_string(params) and "PGCONNECT_TIMEOUT" not in os.environ:
        params["connect_params"] = {**(params["connect_params"] or {}), "connect_timeout": _CONNECT_SECONDS}
    return params


def _address(params: Mapping[str, Any]) -> str | None:
    from psycopg.conninfo import conninfo_to_dict

    parts = conninfo_to_dict(connection_string(params))
    server = ":".join(str(parts[name]) for name in ("host", "port") if parts.get(name))
    return "/".join(str(part) for part in (server or parts.get("service"), parts.get("dbname")) if part) or None


def _decision(run: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "when": run["started"],
        "who": run["operator"],
        "why": run["reason"] or "",
        "what": run["kind"],
        "ids": [run["run_id"]],
        "count": 1,
    }
