"""The shape of the code that runs on hosts: which part may import which, and that no imports go in a circle."""

import ast
from graphlib import TopologicalSorter

from tests.support.ansible import ROOT

UTILS = ROOT / "plugins/module_utils"


def imported_files(path):
    """Also those that are imported inside a function, or only for their types."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            candidates = [base, *(base / alias.name for alias in node.names)]
            yield from (file for one in candidates if (file := one.with_suffix(".py")).is_file())


IMPORTS = {path: set(imported_files(path)) for top in (UTILS, ROOT / "hookd") for path in top.rglob("*.py")}


def packages():
    found = {}
    for path, imported in IMPORTS.items():
        if UTILS in path.parents:
            own = path.relative_to(UTILS).parts[0]
            found.setdefault(own, set()).update({file.relative_to(UTILS).parts[0] for file in imported} - {own})
    return found


def test_no_files_import_each_other_in_a_circle():
    assert UTILS / "_journal/storage/quarantine.py" in IMPORTS[UTILS / "_journal/info.py"]
    TopologicalSorter(IMPORTS).prepare()


def test_no_packages_import_each_other_in_a_circle():
    TopologicalSorter(packages()).prepare()


def test_no_folders_of_the_engine_or_a_driver_import_each_other_in_a_circle():
    folders = {}
    for path, imported in IMPORTS.items():
        if any((parent / "driver.py").exists() for parent in (path.parent, path.parent.parent)):
            folders.setdefault(_folder(path), set()).update({*map(_folder, imported)} - {_folder(path)})
    assert UTILS / "_rabbitmq/protocol" in folders[UTILS / "_rabbitmq/moving"]
    TopologicalSorter(folders).prepare()


def _folder(path):
    """A file at the top of a package stands for itself."""
    return path if path.parent.parent == UTILS else path.parent


def test_the_engine_imports_no_driver_and_no_driver_imports_another():
    imports = packages()
    assert imports["_queues"] == {"_common", "_delivery"}
    drivers = {path.parent.name for path in UTILS.glob("*/driver.py")} - {"_queues"}
    assert "_rabbitmq" in drivers
    assert {name: imports[name] & drivers for name in drivers} == {name: set() for name in drivers}
