"""The report as JUnit XML: a suite for each host and database, and a case for each store. Unknown is an error."""

from __future__ import annotations

import json
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .model import Data
from .text import one_line


def render_junit(report: Data) -> str:
    root = Element("testsuites", name=f"outage.recovery.{report['playbook']}")
    for row in report["hosts"] + report["databases"]:
        suite = SubElement(root, "testsuite", name=one_line(row["name"]), timestamp=report["started"].rstrip("Z"))
        if row["problems"] or not row["stores"]:
            unknown = any(problem.startswith("unknown") for problem in row["problems"])
            _case(suite, "host", row["problems"], unknown)
        for store in row["stores"]:
            case = _case(suite, f"{store['kind']} {store['name']}", store["problems"], bool(store["unknown"]))
            facts = {name: store[name] for name in ("before", "after", "account", "remarks", "actions", "causes")}
            SubElement(case, "system-out").text = json.dumps(facts)
        _count(suite)
    for host in report["not_reached"]:
        suite = SubElement(root, "testsuite", name=one_line(host))
        SubElement(_case(suite, "host", [], False), "skipped", message="The play did not get to this host.")
        _count(suite)
    _count(root)
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _case(suite: Element, name: str, problems: Sequence[str], unknown: bool) -> Element:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=one_line(name))
    if problems:
        lines = [one_line(problem) for problem in problems]
        SubElement(case, "error" if unknown else "failure", message="; ".join(lines)).text = "\n".join(lines)
    return case


def _count(element: Element) -> None:
    for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        element.set(name, str(len(list(element.iter(tag)))))
