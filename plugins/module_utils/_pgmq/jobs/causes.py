"""The cause of a failure: its error with ids and numbers folded, so that one fault is one cause. All of it is SQL."""

from __future__ import annotations

import re

WITHOUT_ERROR = "no error recorded"  # As `error_match`, it selects the jobs whose cause is null.
_FOLDED = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"[[:alnum:]._+-]+@[[:alnum:].-]*[[:alnum:]]",
    r"\m(?!\w*(?:Error|Exception)\M)\w*[0-9]\w*",  # Any word with a digit, unless it is a name such as S3Error.
    r"\m[a-f]{8,}\M",
    r"\m[a-z]{2,8}_(?=\w*[A-Z])[A-Za-z]{10,}\M",  # A random id such as cus_NffrFeUfNV may happen to have no digit.
)
PARAMETERS = {
    "traceback": r"^Traceback.*\n(\S[^\n]*)\s*$",
    "last_line": r"\1",
    "folded": "|".join(_FOLDED),
}
_GLOB_PART = re.compile(r"\[(!?)(\]?[^\]]*)\]|.", re.DOTALL)


def gist(error: str) -> str:
    """The part of an error that tells causes apart: its start, or the last line of a Python traceback."""
    return f"left(regexp_replace({error}, %(traceback)s, %(last_line)s), 1000)"


def cause(error_gist: str) -> str:
    folded = f"regexp_replace({error_gist}, %(folded)s, '<n>', 'g')"
    joined = f"regexp_replace({folded}, '<n>([.,:/+-]<n>)+', '<n>', 'g')"
    return f"nullif(btrim(left(regexp_replace({joined}, '[[:space:]]+', ' ', 'g'), 200)), '')"


def matches(error: str) -> str:
    """Takes `error_match` and its `regex_of` as `error_regex`. A cause matches itself, even with brackets in it."""
    return f"""({error} ~ %(error_regex)s OR (
        SELECT coalesce(cause, '{WITHOUT_ERROR}') = %(error_match)s OR cause ~ %(error_regex)s
        FROM (SELECT {cause(gist(error))} AS cause OFFSET 0) folded))"""


def regex_of(pattern: str) -> str:
    """A shell-style pattern as a regular expression of PostgreSQL."""
    return f"^{_GLOB_PART.sub(_translate, pattern)}$"


def _translate(part: re.Match[str]) -> str:
    if part[2]:
        return f"[{'^' if part[1] else ''}{'-'.join(map(re.escape, part[2].split('-')))}]"
    return {"*": ".*", "?": "."}.get(part[0]) or re.escape(part[0])
