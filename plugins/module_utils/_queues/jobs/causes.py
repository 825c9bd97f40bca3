"""The cause of a failure: its error with ids and numbers folded, by the rules that `_pgmq/jobs/causes.py` has in SQL."""

from __future__ import annotations

import re
from functools import lru_cache

_FOLDED = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}(?![\w.+-]*@)"
    r"|(?<![\w.+-])[\w.+-]+@(?:[^\W_]|[.-])*[^\W_]"
    r"|\b(?!\w*(?:Error|Exception)\b)(?=\w*[0-9])\w+"  # Any word with a digit, unless it is a name such as S3Error.
    r"|\b[a-f]{8,}\b"
    r"|\b[a-z]{2,8}_(?=\w*[A-Z])[A-Za-z]{10,}\b"  # A random id such as cus_NffrFeUfNV may happen to have no digit.
)
_JOINED = re.compile(r"<n>(?:[.,:/+-]<n>)+")


def gist(error: str) -> str:
    """The part of an error that tells causes apart: its start, or the last line of a Python traceback."""
    last_line = error.rstrip().rpartition("\n")[2]
    return (last_line if error.startswith("Traceback") and last_line[:1].strip() else error)[:1000]


def cause_of(error: str) -> str:
    return _fold(gist(error))


@lru_cache(maxsize=256)
def _fold(text: str) -> str:
    return re.sub(r"\s+", " ", _JOINED.sub("<n>", _FOLDED.sub("<n>", text)))[:200].strip()
