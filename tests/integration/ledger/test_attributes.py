"""A save makes a new file, which must give the same people the same rights."""

import os
import struct

import pytest

from tests.support.crash import run_forked
from tests.support.stores import queued, shell, write_ledger

ACCESS, DEFAULT = "system.posix_acl_access", "system.posix_acl_default"
NOBODY = 0xFFFFFFFF
# u::rw-, u:4242:rw-, g::---, m::rw-, o::---, as the kernel stores it.
ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHI", *entry)
    for entry in [(1, 6, NOBODY), (2, 6, 4242), (4, 0, NOBODY), (16, 6, NOBODY), (32, 0, NOBODY)]
)


def rights(path):
    return path.stat().st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.parametrize("rows", [2, 600])
def test_an_acl_and_attributes_outlast_a_save(tmp_path, rows):
    ledger = write_ledger(tmp_path / "state", queued(*map(str, range(rows))))
    os.setxattr(ledger, ACCESS, ACL)
    os.setxattr(ledger, "user.team", b"\0ops")
    before = rights(ledger)
    assert run_forked("ledger_dispatch", path=ledger, receiver=shell("true"), limit=2)["delivered"] == 2
    assert rights(ledger) == before


def test_a_save_does_not_take_on_the_directorys_default_acl(tmp_path):
    ledger = write_ledger(tmp_path / "state", queued("a"))
    os.setxattr(tmp_path, DEFAULT, ACL)
    before = rights(ledger)
    assert run_forked("ledger_item", path=ledger, ids=["b"])["changed"]
    assert rights(ledger) == before
