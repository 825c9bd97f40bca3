"""A kind of store that the playbooks have never heard of, added to a copy of the collection."""

import re
import shutil

from tests.support.ansible import ROOT

READER = """
import os
from .reading import Reading

def read(entry):
    letters = len(os.listdir(entry["path"]))
    return [Reading(backlog=letters, causes={"nobody came for it": letters} if letters else {})]
"""
MODULE = """
import os
from ..module_utils._common.module import run_module

def empty(params, check_mode):
    return {"changed": True, "sent": len([os.remove(letter) for letter in os.scandir(params["path"])])}

run_module(empty, {"path": {"type": "path"}})
"""
KIND = """
from ...module_utils._survey.reading import Reading
from .._run.commands import Advice
from .._run.state import Store
from .kind import GateLimit, StoreKind

class TrayKind(StoreKind):
    name, variable, column, tags = "tray", "recovery_trays", "TRAYS", ("trays",)
    gate_limit = GateLimit("recovery_gate_max_letters", "letter", 0)
    reading_type = Reading

    def entry_options(self):
        return {"path": {}}

    def identify(self, index, entry, reading):
        return Store(self.name, entry["path"], index, reading)

    def recover(self, store):
        store.done.delivered = self.step.modules.call("tray_empty", self.entries[store.index]).require()["sent"]

    def advise(self, host, store, commands):
        yield Advice("call", "Call the post office", [])
"""


def replace(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def test_a_registered_kind_is_in_every_playbook_and_report(fleet):
    copy = fleet.home / "collections/ansible_collections/outage/recovery"
    for part in ("meta", "playbooks", "plugins", "roles"):
        shutil.copytree(ROOT / part, copy / part)
    (copy / "plugins/module_utils/_survey/tray.py").write_text(READER, encoding="utf-8")
    (copy / "plugins/modules/tray_empty.py").write_text(MODULE, encoding="utf-8")
    (copy / "plugins/plugin_utils/_kinds/tray.py").write_text(KIND, encoding="utf-8")
    replace(copy / "plugins/module_utils/_survey/readers.py", "from . import ", "from . import tray, ")
    replace(copy / "plugins/plugin_utils/_kinds/registry.py", "FILE_KINDS = (", "FILE_KINDS = (TrayKind,")
    replace(copy / "plugins/plugin_utils/_kinds/registry.py", "from .kind ", "from .tray import TrayKind\nfrom .kind ")
    fleet.env["ANSIBLE_COLLECTIONS_PATH"] = str(fleet.home / "collections")
    tray = fleet.add("web1")
    fleet.add("web1", trays=[{"path": str(tray)}])
    for name in "abc":
        (tray / name).touch()

    survey = fleet.run("survey")
    assert re.search(r"TRAYS .*\nweb1 +3 ", survey.output)
    assert "Call the post office" in survey.output
    assert [(store["kind"], store["now"]["backlog"]) for store in survey.stores] == [("tray", 3)]
    assert f'name="tray {tray}"' in survey.xml
    assert "nobody came for it" in survey.html

    assert fleet.run("gate", status=2).problems == {"web1": "3 letters (recovery_gate_max_letters is 0)"}
    assert fleet.run("recover", "--tags", "trays").account == {"found": 3, "delivered": 3}
    assert list(tray.iterdir()) == []
