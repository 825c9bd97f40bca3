"""The report as JUnit XML: a suite for each row, and a case for each store. Unknown is an error."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from .._text import one_line
from .model import Report

_FACTS = ("before", "after", "account", "follow_up", "remarks", "actions", "causes")


def render_junit(report: Report) -> str:
    root = Element("testsuites", name=f"outage.recovery.{report.playbook}")
    for row in report.rows:
        suite = SubElement(root, "testsuite", name=one_line(row.name), timestamp=report.started.rstrip("Z"))
        if row.problems or not row.stores:
            _case(suite, "host", row.problems, bool(row.unknown))
        for store in row.stores:
            case = _case(suite, f"{store.kind} {store.name}", store.problems, bool(store.unknown))
            SubElement(case, "system-out").text = json.dumps({k: v for k, v in asdict(store).items() if k in _FACTS})
    for source in report.unparsed_sources:
        suite = SubElement(root, "testsuite", name=one_line(source))
        _case(suite, "inventory source", ["It did not parse, so its hosts were not read."], unknown=True)
    for host in report.not_reached:
        suite = SubElement(root, "testsuite", name=one_line(host))
        SubElement(_case(suite, "host", [], False), "skipped", message="The play did not get to this host.")
    for element in (*root, root):
        for name, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
            element.set(name, str(len(list(element.iter(tag)))))
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _case(suite: Element, name: str, problems: Sequence[str], unknown: bool) -> Element:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=one_line(name))
    if problems:
        lines = [one_line(problem) for problem in problems]
        SubElement(case, "error" if unknown else "failure", message="; ".join(lines)).text = "\n".join(lines)
    return case
