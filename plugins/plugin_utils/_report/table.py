"""The report on the console: one short table, however large the fleet is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._fleet.notebook import DATABASE, JOURNAL, LEDGER, ROUTE
from .model import Data
from .text import counted, few, one_line, span

_MOST_ROWS = 15
_MOST_LINES = 10
_MOST_ADVICE = 4
_KINDS = {JOURNAL: "JOURNALS", LEDGER: "LEDGERS", ROUTE: "ROUTES", DATABASE: "JOBS"}
_STATUS_ORDER = ("unknown", "failed", "ok")


def headline(report: Data) -> str:
    role, totals = report["playbook"], report["totals"]
    verdict = {"gate": ("open", "CLOSED"), "survey": ("complete", "INCOMPLETE")}.get(role, ("done", "FAILED"))
    if report["check_mode"] and report["outcomes"]:
        verdict = ("plan only", "plan only, and INCOMPLETE")
    parts = [counted(len(report["hosts"]), "host")]
    parts += [counted(len(report["databases"]), "database")] if report["databases"] else []
    parts += [f"{totals['unknown']} unknown"] if totals["unknown"] else []
    parts += [f"{len(report['not_reached'])} not reached"] if report["not_reached"] else []
    return f"{role}: {verdict[not report['ok']]} ({', '.join(parts)})"


def worst_first(rows: Sequence[Data]) -> list[Data]:
    def rank(row: Data) -> tuple[int, bool, int]:
        return _STATUS_ORDER.index(row["status"]), not _obstacles(row), -(row["before"] or {}).get("backlog", 0)

    return sorted(rows, key=rank)


def findings(row: Data) -> list[str]:
    """Problems before remarks, each with the store that it is about."""
    return list(row["problems"]) + [
        f"{store['kind']} {store['name']}: {text}"
        for name in ("problems", "remarks")
        for store in row["stores"]
        for text in store[name]
        if text not in row["problems"]
    ]


def render_table(report: Data) -> str:
    rows = worst_first([row for row in report["databases"] + report["hosts"] if eventful(row)])
    quiet = len(report["hosts"]) + len(report["databases"]) - len(rows)
    lines = [headline(report), "", *_aligned(_cells(report, rows))]
    lines += [f"{len(rows) - _MOST_ROWS} more rows are in the report."] if len(rows) > _MOST_ROWS else []
    lines += [f"Nothing is stuck on {quiet} more."] if quiet and rows else []
    if (report["check_mode"] and report["outcomes"]) or report["playbook"] == "flush":
        lines += _section("Plan" if report["check_mode"] else "Done", _grouped((row, _actions(row)) for row in rows))
    lines += _section("Findings", _grouped((row, findings(row) + _late_actions(report, row)) for row in rows))
    lines += _section(
        "Causes", [f"{one['count']} x {one['cause']}, on {few(one['where'])}" for one in report["causes"]]
    )
    if report["next"]:
        lines += ["", "Next:"]
        for advice in report["next"][:_MOST_ADVICE]:
            lines += [f"  # {advice['why']}", *(f"  {command}" for command in advice["commands"])]
        lines += ["  # The report has more."] if len(report["next"]) > _MOST_ADVICE else []
    return "\n".join(map(one_line, lines))


def eventful(row: Data) -> bool:
    counts = [state[name] for state in (row["before"], row["now"]) if state for name in state]
    return (
        row["status"] != "ok"
        or any(counts)
        or any((row["account"] or {}).values())
        or bool(findings(row) or _actions(row))
    )


def _cells(report: Data, rows: Sequence[Data]) -> list[list[str]]:
    stores = [store for row in report["hosts"] + report["databases"] for store in row["stores"]]
    total = {**report["totals"], "name": "total known" if report["totals"]["unknown"] else "total", "status": ""}
    shown = [*rows[:_MOST_ROWS], {**total, "stores": stores}]
    if report["outcomes"]:
        names = ["found", *report["outcomes"]]
        heads = [name.upper() for name in names]
        body = [[str(row["account"][name]) if row["account"] else _blank(row) for name in names] for row in shown]
    else:
        kinds = [kind for kind in _KINDS if any(store["kind"] == kind for store in stores)]
        heads = [*(_KINDS[kind] for kind in kinds), "QUARANTINED", "OLDEST"]
        body = [[*(_backlog(row, kind) for kind in kinds), *_quarantined_and_age(row)] for row in shown]
    return [["", *heads, "STATE"], *([row["name"], *cells, state_of(row)] for row, cells in zip(shown, body))]


def _blank(row: Data) -> str:
    return "?" if row["status"] == "unknown" or row["name"] == "total known" else "-"


def _backlog(row: Data, kind: str) -> str:
    states = [store["now"] for store in row["stores"] if store["kind"] == kind]
    if not states:
        return "-" if row["stores"] else _blank(row)
    known = [state["backlog"] for state in states if state]
    return "?" if not known else f"{sum(known)}{'' if all(states) else '+?'}"


def _quarantined_and_age(row: Data) -> list[str]:
    now = row["now"] if row["stores"] else None
    if not now:
        return [_blank(row)] * 2
    return [str(now["quarantined"] + now["damaged"]), "-" if now["age"] is None else span(now["age"])]


def state_of(row: Data) -> str:
    if not row["status"]:
        return ""
    flags = ([row["status"].upper()] if row["status"] != "ok" else []) + _obstacles(row)
    return ", ".join(flags) or ("waiting" if not row["account"] and row["now"]["backlog"] else "ok")


def _obstacles(row: Data) -> list[str]:
    known = [store for store in row["stores"] if store["now"]]
    blocked = any((store["account"] or store["now"]).get("uncertain") for store in known)
    return ["blocked"] * blocked + ["held"] * any(store["now"]["held_by"] for store in known)


def _aligned(cells: Sequence[Sequence[str]]) -> Iterator[str]:
    cells = [[one_line(cell) for cell in line] for line in cells]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for name, *numbers, state in cells:
        padded = [name.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(numbers, widths[1:])), state]
        yield "  ".join(padded).rstrip()


def _actions(row: Data) -> list[str]:
    return [
        f"{store['kind']} {store['name']}: {', '.join(store['actions'])}" for store in row["stores"] if store["actions"]
    ]


def _late_actions(report: Data, row: Data) -> list[str]:
    """What was done to a store that still fails, since that is often the reason."""
    return [] if report["check_mode"] else _actions({"stores": [one for one in row["stores"] if one["problems"]]})


def _grouped(texts_by_row: Iterator[tuple[Data, list[str]]]) -> list[str]:
    """One line for what many hosts have in common."""
    places: dict[str, list[str]] = {}
    for row, texts in texts_by_row:
        for text in texts:
            places.setdefault(text, []).append(row["name"])
    return [
        text if text.startswith(f"{DATABASE} {names[0]}:") else f"{few(names)}: {text}"
        for text, names in places.items()
    ]


def _section(title: str, lines: Sequence[str]) -> list[str]:
    more = [f"and {len(lines) - _MOST_LINES} more in the report"] if len(lines) > _MOST_LINES else []
    return ["", f"{title}:", *(f"  {line}" for line in [*lines[:_MOST_LINES], *more])] if lines else []
