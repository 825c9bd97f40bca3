"""hookd with its storing taken out, as a baseline. Put it in front of hookd's own command line."""

from __future__ import annotations

import importlib
import sys

PACKAGE = "ansible_collections.outage.recovery.hookd"


_STORED = importlib.import_module(f"{PACKAGE}.writer").StoreResult("0" * 24)


async def _forget(intake: object, incoming: object) -> object:
    return _STORED


if __name__ == "__main__":
    importlib.import_module(f"{PACKAGE}.intake").Intake.store = _forget
    del sys.argv[1 : sys.argv.index("--config")]
    sys.exit(importlib.import_module(f"{PACKAGE}.__main__").main())
