"""The cause of a failure: its error with ids and numbers folded, and where it was raised. PGMQ has it in SQL too."""

from __future__ import annotations

import re
from functools import lru_cache

from .traces import LONGEST_HEADLINE, read_trace

LONGEST_MESSAGE = 200
LONGEST_PLACE = 120
_FOLDED = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}(?![\w.+-]*@)"
    r"|(?<![\w.+-])[\w.+-]+@(?:[^\W_]|[.-])*[^\W_]"
    r"|\b(?!\w*(?:Error|Exception)\b)(?=\w*[0-9])\w+"  # Any word with a digit, unless it is a name such as S3Error.
    r"|\b[a-f]{8,}\b"
    r"|\b[a-z]{2,8}_(?=\w*[A-Z])[A-Za-z]{10,}\b"  # A random id such as cus_NffrFeUfNV may happen to have no digit.
)
_JOINED = re.compile(r"<n>(?:[.,:/+-]<n>)+")
_read_trace = lru_cache(maxsize=32)(read_trace)


def gist(error: str) -> str:
    """What an error says: the exception of a stack trace, or else its start."""
    trace = _read_trace(error)
    return trace.headline if trace else _plain_gist(error)


def cause_of(error: str) -> str:
    trace = _read_trace(error)
    if trace is None:
        return plain_cause_of(error)
    module = trace.module
    message = (module + _fold(trace.headline[len(module) :]))[:LONGEST_MESSAGE].strip()
    return f"{message} (at {trace.frame[:LONGEST_PLACE]})" if trace.frame else message


def plain_cause_of(error: str) -> str:
    """The cause without regard to frames, which `error_match` takes too."""
    return _fold(_plain_gist(error))


def _plain_gist(error: str) -> str:
    last_line = error.rstrip().rpartition("\n")[2]
    return (last_line if error.startswith("Traceback") and last_line[:1].strip() else error)[:LONGEST_HEADLINE]


@lru_cache(maxsize=256)
def _fold(text: str) -> str:
    return re.sub(r"\s+", " ", _JOINED.sub("<n>", _FOLDED.sub("<n>", text)))[:LONGEST_MESSAGE].strip()
