"""The shape of the playbooks' code, which keeps a new kind of store in one place."""

import ast
import re

import pytest
import yaml

from ansible_collections.outage.recovery.plugins.plugin_utils._fleet.variables import (
    known_variables,
    misspelt_variables,
)
from ansible_collections.outage.recovery.plugins.plugin_utils._kinds.registry import all_kinds
from tests.support.ansible import ROOT

UTILS = ROOT / "plugins/plugin_utils"
SOURCES = sorted(UTILS.rglob("*.py"))
ROLES = ("survey", "gate", "recover", "flush", "restore")
KINDS = all_kinds(None, None)
MAY_IMPORT = {
    "_ansible": set(),
    "_text": set(),
    "_progress": {"_ansible"},
    "_report": {"_text"},
    "_run": {"_ansible", "_progress", "_text"},
    "_kinds": {"_run", "_text"},
    "_fleet": {"_kinds", "_report", "_run", "_text"},
}


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, kind)]


def test_imports_go_one_way():
    found = {name: set() for name in MAY_IMPORT}
    for path in SOURCES:
        parts = path.relative_to(UTILS).with_suffix("").parts
        found[parts[0]] |= {one.module.split(".")[0] for one in nodes(path, ast.ImportFrom) if one.level == len(parts)}
    assert found == MAY_IMPORT


def test_only_the_adapter_uses_ansibles_private_attributes():
    users = {
        path.name
        for path in [*SOURCES, *ROOT.glob("plugins/action/*.py")]
        for node in nodes(path, ast.Attribute)
        if re.match("_[a-z]", node.attr) and ast.unparse(node.value) not in ("self", "run")
        if node.attr != "_asdict"
    }
    assert users == {"_ansible.py"}


def test_orchestration_and_reports_name_no_kind():
    names = re.compile("|".join(rf"{kind.name}s?\b|{'|'.join(kind.tags)}" for kind in KINDS), re.IGNORECASE)
    files = [path for part in ("_fleet", "_report", "_run") for path in (UTILS / part).iterdir() if path.is_file()]
    files += [
        ROOT / "plugins/action/fleet.py",
        *(path for role in ROLES for path in ROOT.glob(f"roles/{role}/tasks/*")),
    ]
    assert [path.name for path in files if names.search(path.read_text(encoding="utf-8"))] == []


def test_every_variable_is_documented():
    specs = [yaml.safe_load((ROOT / f"roles/{role}/meta/argument_specs.yml").read_text()) for role in ROLES]
    documented = {name for spec in specs for name in spec["argument_specs"]["main"]["options"]}
    # Ansible would stop the role at an option that cannot be evaluated, so recovery_notify is in the descriptions.
    assert documented == known_variables(KINDS) - {"recovery_report", "recovery_notify"}


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("recovery_limt", "recovery_limit"),
        ("recover_rate", "recovery_rate"),
        ("recovery_journal", "recovery_journals"),
        ("recovery_gate_max_failed", "recovery_gate_max_failed_jobs"),
        ("recovery_concurrency", "a key for the entries of recovery_journals"),
        ("recovery_point_objective", None),
        ("receiver_rate", None),
        ("recovery_rate", None),
    ],
)
def test_a_variable_that_resembles_an_option_is_named(name, hint):
    warnings = misspelt_variables(KINDS, [name])
    assert [warning.endswith(f"{hint}.") for warning in warnings] == [True] * bool(hint)


def test_a_typed_variable_is_named_whatever_it_resembles():
    names = ["recovery_dry_run", "recovery_rate", "site"]
    warnings = misspelt_variables(KINDS, names, typed=names)
    assert warnings == ["The variable recovery_dry_run has no effect, unless the inventory uses it."]
