"""The cause of a failure: its error with ids and numbers folded, so that one fault is one cause. All of it is SQL.

It gives the same answers as `_queues/jobs/causes.py`. PostgreSQL keeps 32 compiled patterns, so stay below that.
"""

from __future__ import annotations

import re

from ..._queues.jobs import traces
from ..._queues.jobs.causes import LONGEST_MESSAGE, LONGEST_PLACE

WITHOUT_ERROR = "no error recorded"  # As `error_match`, it selects the jobs whose cause is null.
_FOLDED = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"[[:alnum:]._+-]+@[[:alnum:].-]*[[:alnum:]]",
    r"\m(?!\w*(?:Error|Exception)\M)\w*[0-9]\w*",  # Any word with a digit, unless it is a name such as S3Error.
    r"\m[a-f]{8,}\M",
    r"\m[a-z]{2,8}_(?=\w*[A-Z])[A-Za-z]{10,}\M",  # A random id such as cus_NffrFeUfNV may happen to have no digit.
)
_PATTERNS = {
    "python_frame": traces.PYTHON_FRAME,
    "python_exception": traces.PYTHON_EXCEPTION,
    "before_last_frame": traces.BEFORE_LAST_FRAME,
    "before_last_own": traces.BEFORE_LAST_APPLICATION_FRAME,
    "frame": traces.FRAME,
    "own_frame": traces.APPLICATION_FRAME,
    "through_last_own": traces.THROUGH_LAST_APPLICATION_FRAME,
    "before_root": traces.BEFORE_ROOT_CAUSE,
    "first_line": traces.FIRST_LINE,
    "module": traces.TYPES_MODULE,
}
_REWRITES = {"headline": traces.HEADLINE_REWRITES, "place": traces.FRAME_REWRITES}
_BEFORE_FRAME = "\n\x1f"  # In the gist of a stack trace.
PARAMETERS = {
    "traceback": r"^Traceback.*\n(\S[^\n]*)\s*$",
    "last_line": r"\1",
    "folded": "|".join(_FOLDED),
    "before_frame": _BEFORE_FRAME,
    **{f"trace_{name}": pattern for name, pattern in _PATTERNS.items()},
    **{
        f"trace_{name}_{number}_{part}": text
        for name, rewrites in _REWRITES.items()
        for number, rewrite in enumerate(rewrites)
        for part, text in zip(("old", "new"), rewrite)
    },
}
_GLOB_PART = re.compile(r"\[(!?)(\]?[^\]]*)\]|.", re.DOTALL)


def gist(error: str) -> str:
    """The part of an error that tells causes apart: its start, or a stack trace's exception and frame.

    Reading a stack trace takes 0.1 ms or more. Where many rows may have the same error, group them first.
    """
    python = f"""(
        SELECT {_joined(_first("python_exception", "tail"), _first("first_line", "coalesce(own, tail)"))}
        FROM (SELECT {_after("before_last_frame", "whole")} AS tail,
            nullif({_after("before_last_own", "whole")}, whole) AS own OFFSET 0) parts)"""
    in_wrapper = _first("own_frame", _after("before_root", _first("through_last_own", "whole")))
    others = f"""(
        SELECT {_joined(_first("first_line", "root"), f"coalesce({_first('own_frame', 'root')}, {in_wrapper}, '')")}
        FROM (SELECT {_after("before_root", "whole")} AS root OFFSET 0) parts)"""
    return f"""(
        SELECT CASE WHEN strpos(raw, chr(10)) = 0 THEN left(raw, {traces.LONGEST_HEADLINE}) ELSE coalesce(
            (SELECT CASE WHEN whole ~ %(trace_python_frame)s THEN {python} WHEN raw ~ %(trace_frame)s THEN {others} END
                FROM (SELECT chr(10) || raw AS whole OFFSET 0) lines),
            replace({_plain_gist("raw")}, %(before_frame)s, chr(10))) END
        FROM (SELECT {error} AS raw OFFSET 0) given)"""


def headline(error_gist: str) -> str:
    """What the error says, to be shown."""
    first = f"split_part({error_gist}, %(before_frame)s, 1)"
    return f"CASE WHEN {_is_trace(error_gist)} THEN {_rewritten('headline', first)} ELSE {error_gist} END"


def cause(error_gist: str) -> str:
    message = _fold("substr(said, length(module) + 1)")
    place = _rewritten("place", "split_part(gist, %(before_frame)s, 2)")
    of_trace = f"""(
        SELECT btrim(left(module || {message}, {LONGEST_MESSAGE}))
            || coalesce(' (at ' || nullif(left({place}, {LONGEST_PLACE}), '') || ')', '')
        FROM (SELECT said, coalesce({_first("module", "said")}, '') AS module
            FROM (SELECT {headline("gist")} AS said OFFSET 0) headline OFFSET 0) parts)"""
    return f"""(
        SELECT nullif(CASE WHEN {_is_trace("gist")} THEN {of_trace} ELSE {_fold("gist")} END, '')
        FROM (SELECT {error_gist} AS gist OFFSET 0) found)"""


def matches(error: str) -> str:
    """Takes `error_match` and its `regex_of` as `error_regex`. A cause matches itself, even with brackets in it."""

    def is_match(text: str) -> str:
        return f"""(SELECT coalesce(cause, '{WITHOUT_ERROR}') = %(error_match)s OR cause ~ %(error_regex)s
            FROM (SELECT {text} AS cause OFFSET 0) folded)"""

    without_frames = f"nullif({_fold(_plain_gist(error))}, '')"
    return f"""({error} ~ %(error_regex)s OR {is_match(without_frames)}
        OR (strpos({error}, chr(10)) > 0 AND {is_match(cause(gist(error)))}))"""


def _plain_gist(error: str) -> str:
    return f"left(regexp_replace({error}, %(traceback)s, %(last_line)s), {traces.LONGEST_HEADLINE})"


def _fold(text: str) -> str:
    folded = f"regexp_replace({text}, %(folded)s, '<n>', 'g')"
    joined = f"regexp_replace({folded}, '<n>([.,:/+-]<n>)+', '<n>', 'g')"
    return f"btrim(left(regexp_replace({joined}, '[[:space:]]+', ' ', 'g'), {LONGEST_MESSAGE}))"


def _is_trace(error_gist: str) -> str:
    return f"strpos({error_gist}, %(before_frame)s) > 0"


def _joined(exception: str, frame: str) -> str:
    return f"left({exception}, {traces.LONGEST_HEADLINE}) || %(before_frame)s || left({frame}, {traces.LONGEST_FRAME})"


def _first(pattern: str, text: str) -> str:
    return f"substring({text}, %(trace_{pattern})s::text)"


def _after(pattern: str, text: str) -> str:
    return f"regexp_replace({text}, %(trace_{pattern})s, '')"


def _rewritten(name: str, text: str) -> str:
    for number in range(len(_REWRITES[name])):
        text = f"regexp_replace({text}, %(trace_{name}_{number}_old)s, %(trace_{name}_{number}_new)s)"
    return text


def regex_of(pattern: str) -> str:
    """A shell-style pattern as a regular expression of PostgreSQL."""
    return f"^{_GLOB_PART.sub(_translate, pattern)}$"


def _translate(part: re.Match[str]) -> str:
    if part[2]:
        return f"[{'^' if part[1] else ''}{'-'.join(map(re.escape, part[2].split('-')))}]"
    return {"*": ".*", "?": "."}.get(part[0]) or re.escape(part[0])
