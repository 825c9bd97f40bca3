"""The report as one HTML page that loads nothing and runs no script."""

from __future__ import annotations

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from .model import Data
from .table import eventful, findings, headline, state_of, worst_first
from .text import few, one_line, span


def render_page(report: Data) -> str:
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: one_line(value) if type(value) is str else value,  # pylint: disable=unidiomatic-typecheck
    )
    environment.filters.update(few=few, span=span, findings=findings, state=state_of)
    environment.tests.update(eventful=eventful)
    rows = worst_first(report["databases"]) + worst_first(report["hosts"])
    sizes = [state["backlog"] + state["damaged"] for row in rows for state in (row["before"], row["now"]) if state]
    sizes += [row["account"]["found"] for row in rows if row["account"]]
    template = environment.from_string(Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8"))
    return template.render(report=report, rows=rows, headline=headline(report), scale=max([1, *sizes]))
