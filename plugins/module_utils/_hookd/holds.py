"""`hookd_route`: hold routes and release them."""

from __future__ import annotations

import os
import time
from typing import Any, TypedDict

from .._common.directory import Directory
from .._common.errors import RecoveryError
from .._common.locks import acquire
from .._common.text import some
from .state import hold_name, holders, route_names


class RouteParams(TypedDict):
    state_dir: str
    name: list[str] | None
    state: str
    owner: str
    timeout: float


def set_routes(params: RouteParams, check_mode: bool) -> dict[str, Any]:
    hold, owner, wanted = hold_name(params["owner"]), params["owner"], params["state"] == "held"
    state = Directory.find(params["state_dir"])
    if state is None:
        raise RecoveryError(f"{params['state_dir']} does not exist. Is hookd installed here, with that state_dir?")
    with state:
        known = route_names(state)
    unknown = [name for name in params["name"] or () if name not in known]
    if unknown:
        raise RecoveryError(f"{state.path} has no route {some(unknown)}. Its routes are: {some(known) or 'none'}.")

    before, after = {}, {}
    for name in known if params["name"] is None else params["name"]:
        with _open(state, name) as route:
            before[name] = holders(route)
            after[name] = sorted({*before[name], owner} if wanted else set(before[name]) - {owner})
            if not check_mode and (owner in before[name]) != wanted:
                if wanted:
                    os.close(route.open(hold, create=route.access_beside()))
                else:
                    route.remove(hold)
                    route.sync()
    result = {
        "changed": any(set(before[name]) != set(after[name]) for name in before),
        "routes": {name: {"held": bool(owners), "held_by": owners} for name, owners in after.items()},
        "diff": {"before": before, "after": after},
        "warnings": [
            f"The route {name!r} is still held by {some(owners)}. To release a hold, give its holder as `owner`."
            for name, owners in after.items()
            if owners and not wanted
        ],
    }
    if wanted and not check_mode:
        end = time.monotonic() + params["timeout"]
        for name in after:
            with _open(state, name) as route:
                if not acquire(route.fd, end - time.monotonic()):
                    raise RecoveryError(
                        f"The route {name!r} is held, but a delivery that was under way has not ended within "
                        f"{params['timeout']:g} s. Run again to go on waiting, or raise timeout.",
                        result,
                    )
    return result


def _open(state: Directory, name: str) -> Directory:
    return Directory.make(os.path.join(state.path, name))
