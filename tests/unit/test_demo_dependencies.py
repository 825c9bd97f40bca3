"""`make demo` installs less than `make test` does, so only this shows what it would lack on a fresh clone."""

import ast
import re
import sys

from tests.support.ansible import ROOT

PACKAGE_OF = {"yaml": "pyyaml", "ansible": "ansible-core"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def test_the_demo_installs_all_that_it_imports():
    ahead, seen, libraries = list(ROOT.glob("demo/*.py")), set(), set()
    while ahead:
        for name in set(imported(ahead.pop())) - seen:
            seen.add(name)
            path = ROOT.joinpath(*name.split(".")).with_suffix(".py")
            ahead += [path] if path.exists() else []
            libraries.add(name.partition(".")[0])
    libraries -= {"demo", "tests", "ansible_collections", *sys.stdlib_module_names}
    group = (ROOT / "pyproject.toml").read_text(encoding="utf-8").partition("demo = [")[2].partition("\n]")[0]
    installed = set(re.findall(r'"([\w-]+)', group.lower()))
    assert {PACKAGE_OF.get(name, name) for name in libraries} - installed == set()
