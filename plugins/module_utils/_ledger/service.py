"""`ledger_service`: stop the service that owns a ledger, in a way that a later run can undo.

The marker is an empty file, which fits on a full disk. It does not name the service: the directory may belong to
a user, who must not be able to choose what root starts.
"""

from __future__ import annotations

import os
import subprocess
import time
from typing import Any

from .._common.errors import RecoveryError
from .._common.text import printable
from .record import DISPATCHING, UNCERTAIN
from .store import LedgerFile, LedgerParams, open_ledger

_AT_REST = ("inactive", "failed")


class ServiceParams(LedgerParams):
    service: str
    state: str
    timeout: float


def marker_name(ledger: str) -> str:
    return f"{ledger}.stopped-by-recover"


def set_service(params: ServiceParams, check_mode: bool) -> dict[str, Any]:
    with open_ledger(params["path"], params["prefix"]) as file:
        marked = file.directory.stat(marker_name(file.name)) is not None
        stopping = params["state"] == "stopped"
        changed = _runs(params["service"]) if stopping else marked
        if changed and not check_mode:
            if stopping:
                _stop(file, params["service"], params["timeout"])
            else:
                _resume(file, params["service"])
    owed = stopping and (marked or changed)
    before, after = ("running", "stopped") if stopping else ("stopped", "running")
    diff = {"before": {params["service"]: before}, "after": {params["service"]: after}}
    return {"changed": changed, "stopped_by_recover": owed, **({"diff": diff} if changed else {})}


def _stop(file: LedgerFile, service: str, timeout: float) -> None:
    """Waits for a send that is in flight, since a stop would leave its ids uncertain."""
    end = time.monotonic() + timeout
    while _in_flight(file):
        if time.monotonic() >= end:
            raise RecoveryError(
                f"{service} still had ids of {file.path} in flight after {timeout:g} s, so it was not stopped. "
                "Run again when it has finished."
            )
        time.sleep(0.05)
    directory = file.directory
    os.close(directory.open(marker_name(file.name), create=directory.access_beside(file.name)))
    _systemctl("stop", service)


def _resume(file: LedgerFile, service: str) -> None:
    _systemctl("start", service)
    file.directory.remove(marker_name(file.name))
    file.directory.sync()


def _in_flight(file: LedgerFile) -> bool:
    """The owner of a blocked ledger sends nothing."""
    ledger, holder = file.observe()
    return bool(holder and ledger.ids(DISPATCHING) and not ledger.ids(UNCERTAIN))


def _runs(service: str) -> bool:
    lines = _systemctl("show", service, "--property=LoadState,ActiveState").split()
    if "LoadState=not-found" in lines:
        raise RecoveryError(f"systemd has no service {service!r} on this host. Check the ledger's `service`.")
    return not any(f"ActiveState={state}" in lines for state in _AT_REST)


def _systemctl(verb: str, service: str, *options: str) -> str:
    try:
        done = subprocess.run(
            ["systemctl", verb, "--no-ask-password", *options, "--", service],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise RecoveryError(
            f"systemctl cannot be run: {error.strerror}. Without systemd, leave `service` out and stop it yourself."
        ) from error
    if done.returncode:
        words = printable(" ".join(done.stderr.split()), 500)
        raise RecoveryError(
            f"`systemctl {verb} {service}` failed: {words} Run the task as root (become: true), and check the unit."
        )
    return done.stdout
