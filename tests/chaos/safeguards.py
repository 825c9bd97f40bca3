"""Copies of the collection that lack one safeguard each, to show that the chaos run can fail."""

import shutil
from typing import NamedTuple

from tests.support.ansible import ROOT


class Safeguard(NamedTuple):
    trial: str
    file: str
    code: str
    replacement: str


SAFEGUARDS = {
    "lease": Safeguard(
        "journal",
        "plugins/module_utils/_journal/storage/writers.py",
        "fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)",
        "return False",
    ),
    "adoption": Safeguard(
        "journal", "plugins/module_utils/_journal/listing/names.py", "claim-[0-9a-f]{12}", "claim-unseen"
    ),
    "dispatching": Safeguard(
        "ledger", "plugins/module_utils/_ledger/ledger.py", "moved_to(UNCERTAIN)", "moved_to(QUEUED)"
    ),
    "store-first": Safeguard(
        "hookd",
        "hookd/intake.py",
        "        return stored\n",
        "        return asyncio.sleep(0, StoreResult(incoming.id))\n",
    ),
    "recent-ids": Safeguard("webhooks", "hookd/writer.py", "self._recent.load(ids)", "self._recent.load([])"),
}


def collection_without(name, into):
    """A copy also keeps the run apart from edits in the checkout."""
    copy = into / "ansible_collections/outage/recovery"
    for part in ("plugins", "hookd", "meta", "playbooks", "roles"):
        shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
    if name:
        safeguard = SAFEGUARDS[name]
        source = (copy / safeguard.file).read_text(encoding="utf-8")
        assert source.count(safeguard.code) == 1, f"{safeguard.file} no longer has: {safeguard.code}"
        (copy / safeguard.file).write_text(source.replace(safeguard.code, safeguard.replacement), encoding="utf-8")
    return into
