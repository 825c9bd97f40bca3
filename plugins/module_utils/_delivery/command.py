"""The `command` receiver."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO

from .._common.errors import RecoveryError
from .._common.processes import environment, family
from .._common.text import some
from .outcome import TIMED_OUT, Attempt, Outcome
from .receiver import TRACEBACK, OutgoingRequest, Receiver, end_of_output
from .webhook import Webhook

_KEPT_OUTPUT = 1 << 16
_TAG = "OUTAGE_RECOVERY_SEND"


class CommandReceiver(Receiver):
    timeout = 300.0
    takes_id_batches = True

    def __init__(self, argv: Sequence[str], option: str = "receiver.argv") -> None:
        if not argv or not argv[0] or any("\0" in word for word in argv):
            raise RecoveryError(f"{option} must be a list of the program and its arguments.")
        self._argv = list(argv)

    def send(self, outgoing: OutgoingRequest, timeout: float) -> Attempt:
        like_options = [word for word in outgoing.ids if word.startswith("-")]
        if like_options and "--" not in self._argv:  # Given `--help`, most programs do nothing and exit with 0.
            detail = f"{self._argv[0]} could take {some(like_options)} for an option. Add `--` to its arguments"
            return Attempt(Outcome.MISCONFIGURED, "an id starts with a dash", detail, reached=False)
        about = _variables(outgoing.webhook) if outgoing.webhook else {}
        try:
            # Popen closes our descriptors in the child, so one that outlives a killed run holds none of our locks.
            process = subprocess.Popen(
                [*self._argv, *outgoing.ids],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **about, "IDEMPOTENCY_KEY": outgoing.key, _TAG: outgoing.tag},
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            outcome = Outcome.NOT_TAKEN if isinstance(error, BlockingIOError) else Outcome.MISCONFIGURED
            words = getattr(error, "strerror", error)
            return Attempt(outcome, "cannot start the program", f"{self._argv[0]}: {words}", reached=False)

        # Its exit ends the attempt, not the end of its output, which a child in the background may keep open.
        output = bytearray()
        collector = threading.Thread(target=_collect, args=(process.stdout, output), daemon=True)
        collector.start()
        body = outgoing.webhook.body.chunks() if outgoing.webhook else [b"" if outgoing.ids else outgoing.body + b"\n"]
        waiter = threading.Thread(target=process.wait, daemon=True)
        waiter.start()
        threading.Thread(target=_feed, args=(process.stdin, body, process.pid), daemon=True).start()
        waiter.join(timeout)
        if process.returncode is None:
            _kill_family(process.pid)
            waiter.join(1)
            return Attempt(Outcome.UNKNOWN, "timed out", f"{self._argv[0]} was killed after {timeout:.1f} s", TIMED_OUT)
        code = process.returncode if process.returncode >= 0 else 128 - process.returncode
        if code == 0:
            return Attempt(Outcome.ACCEPTED, "exit 0", code=0)
        collector.join(0.1)
        words = output.decode(errors="replace")
        detail = end_of_output(words, outgoing.webhook.secrets if outgoing.webhook else ())
        return Attempt(Outcome.UNKNOWN, f"exit {code}", detail, code, crashed=TRACEBACK in words)


def tag_of(pid: int) -> str | None:
    """The request's tag, if the process is one of our commands or descends from one."""
    return environment(pid).get(_TAG)


def _variables(webhook: Webhook) -> dict[str, str]:
    """Not CGI's names, with which a sender could set HTTP_PROXY. A header with `_` cannot pass for one with `-`."""
    headers = sorted(webhook.header_texts().items(), key=lambda header: bool(re.fullmatch(r"[a-z0-9-]+", header[0])))
    return {
        **{f"WEBHOOK_HEADER_{re.sub(r'[^a-z0-9]', '_', name).upper()}": text for name, text in headers},
        "WEBHOOK_ID": webhook.id,
        "WEBHOOK_RECEIVED": webhook.received,
        "WEBHOOK_METHOD": webhook.method,
        "WEBHOOK_PATH": webhook.path,
        "WEBHOOK_QUERY": webhook.query,
    }


def _feed(stdin: IO[bytes], body: Iterable[bytes], pid: int) -> None:
    with suppress(BrokenPipeError), stdin:
        try:
            stdin.writelines(body)
        except RecoveryError:  # The body's file could not be read. The command must not take a part for the whole.
            _kill_family(pid)


def _collect(stdout: IO[bytes], tail: bytearray) -> None:
    with stdout:
        for chunk in iter(lambda: os.read(stdout.fileno(), 65536), b""):
            tail[:] = (tail + chunk)[-_KEPT_OUTPUT:]


def _kill_family(leader: int) -> None:
    """The process group, and also children that made a group or session of their own."""
    for target in (-leader, *family(leader)):
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, signal.SIGKILL)
