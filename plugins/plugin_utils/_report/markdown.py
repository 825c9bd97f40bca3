"""The report as a short summary for a pipeline's page, a ticket or a chat.

Chats have neither tables nor headings, and each has its own escapes. All show a fenced block as it is, so every word
that a user or a store supplied stands in one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._text import one_line
from .model import Report
from .table import aligned, cells, eventful_rows, sections, table_footnotes
from .wording import headline

MOST_CHARACTERS = 3900  # Slack splits a message of more than 4,000.
_LONGEST_LINE = 200
_LONGEST_NAME = 44
_MOST_ROWS = 10
_MOST_LINES = 5
_MOST_ADVICE = 3
_CUT = "The full report has more."
# What would end the block, and the mentions and links that Slack reads even there.
_MARKUP = re.compile(r"`(?=``)|<(?=[!@#]|\w+:)")


def render_markdown(report: Report, scope: Sequence[str] = ()) -> str:
    """`scope` says which fleet the run was about."""
    text, is_whole = f"**{headline(report)}**\n", True
    for title, lines in _blocks(report, scope):
        block = (f"\n{title}:" if title else "") + "\n```\n" + "".join(f"{line}\n" for line in lines) + "```\n"
        if len(text) + len(block) + len(_CUT) + 2 <= MOST_CHARACTERS:
            text += block
        else:
            is_whole = False
    return text if is_whole else f"{text}\n{_CUT}\n"


def _blocks(report: Report, scope: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
    rows = eventful_rows(report)
    run = [*scope, f"{report.finished}, by {report.operator}" + (f": {report.reason}" if report.reason else "")]
    yield "", [*map(_clipped, run), "", *_table(cells(report, rows[:_MOST_ROWS])), *_footnotes(report, len(rows))]
    for title, lines in sections(report, rows).items():
        yield title, [*map(_clipped, lines[:_MOST_LINES]), *([_CUT] if lines[_MOST_LINES:] else [])]
    if report.next:
        yield "Next", list(_advice(report))


def _footnotes(report: Report, rows: int) -> list[str]:
    more = [f"The full report has {rows - _MOST_ROWS} more."] if rows > _MOST_ROWS else []
    return more + [_clipped(line) for line in table_footnotes(report, [])]


def _table(table: Sequence[Sequence[str]]) -> Iterator[str]:
    return aligned([[_clipped(name, _LONGEST_NAME), *rest] for name, *rest in table])


def _advice(report: Report) -> Iterator[str]:
    """A command that was cut or escaped could do something else, so it is given whole or not at all."""
    for advice in report.next[:_MOST_ADVICE]:
        yield _clipped(f"# {advice.why}")
        is_exact = all(_clipped(command, 2 * _LONGEST_LINE) == command for command in advice.commands)
        yield from advice.commands if is_exact else ["# The full report has the commands."]
    yield from [f"# {_CUT}"] if report.next[_MOST_ADVICE:] else []


def _clipped(text: str, most: int = _LONGEST_LINE) -> str:
    """It keeps both ends, as names tend to differ at their ends, and a finding starts with a name."""
    text = _MARKUP.sub(lambda found: f"\\x{ord(found[0]):x}", one_line(text))
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"
