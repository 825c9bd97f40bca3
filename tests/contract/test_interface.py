"""Every store's modules take the engine's options, refuse those that they cannot honour, and give the same keys."""

from dataclasses import fields

import pytest
import yaml

from tests.contract.rig import Refused, jobs
from tests.contract.rigs.memory import MemoryRig
from tests.support.ansible import ROOT, run_module

MOVED = {"changed", "found", "excluded", "remaining", "stopped", "run_id"}
KEYS = {
    "info": {"queues", "failed_jobs", "problems", "unknown", "unseen", "backups"},
    "export": {"changed", "exported", "dest"},
    "replay": MOVED | {"replayed", "run_replayed", "canary", "canary_detail", "backup", "receipt"},
    "flush": MOVED | {"flushed_active", "flushed_dead", "backup"},
    "restore": MOVED | {"restored", "discarded"},
}
QUEUE_KEYS = {"active", "delayed", "held", "consumers", "stalled", "dead", "failed_jobs", "replayable", "excluded"}
QUEUE_KEYS |= {"expires_at", "examined", "oldest_dead", "causes", "groups", "samples"}
ANSIBLES_KEYS = {"changed", "failed", "invocation", "warnings", "diff"}
ANSIBLES_KEYS |= {"owner", "group", "uid", "gid", "mode", "size", "state"}  # It adds these to a result with `dest`.
VALUES = {"str": "other", "list": ["other"], "dict": {"other.XQ": "other"}, "int": 7, "float": 7, "raw": "1h"}


def tasks(tmp_path):
    return {
        "info": {},
        "export": {"dest": str(tmp_path / "failed.jsonl")},
        "flush": {"backup": True, "run_id": "f"},
        "restore": {"run_id": "f"},
        "replay": {},
    }


def documented_keys(module):
    source = (ROOT / f"plugins/modules/{module}.py").read_text(encoding="utf-8")
    return set(yaml.safe_load(source.partition('RETURN = r"""')[2].partition('"""')[0]))


def test_the_modules_give_and_document_the_common_keys(rig, tmp_path):
    rig.add_failed(jobs(2))
    undocumented = {}
    for operation, options in tasks(tmp_path).items():
        if rig.modules:
            module = f"{rig.modules}_{operation}"
            result = run_module(module, **rig.parameters(operation, **options))
            assert not result["failed"], result["msg"]
            undocumented[module] = result.keys() - documented_keys(module) - ANSIBLES_KEYS
        else:
            result = rig.ok(operation, **options)
        assert KEYS[operation] - result.keys() == set(), operation
        if operation == "info":
            assert QUEUE_KEYS - result["queues"]["work"].keys() == set()
    assert rig.state() == ([0, 1], [])
    assert {module: keys for module, keys in undocumented.items() if keys} == {}


def test_each_of_the_engines_options_is_taken_or_refused_with_a_reason(rig, tmp_path):
    rig.add_failed(jobs(2))
    refused = set()
    for operation, options in tasks(tmp_path).items():
        spec = rig.options[operation].spec()
        assert {one.name for one in fields(MemoryRig.options[operation])} - spec.keys() == set()
        for name in spec.keys() & rig.unsupported.keys():
            entry = spec[name]
            others = [choice for choice in entry.get("choices", ()) if choice != entry.get("default")]
            value = others[0] if others else VALUES.get(entry["type"], not entry.get("default"))
            with pytest.raises(Refused):
                rig.run(operation, **{**options, name: value})
            refused.add(name)
    assert refused == {name for name, reason in rig.unsupported.items() if reason}
    assert rig.state() == ([], [0, 1])
