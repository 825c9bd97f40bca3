"""Make imports cheaper. They are most of a survey's time on a host, which gets its code as source in a ZIP file."""

from __future__ import annotations

import gc
import os
import sys
from zipimport import zipimporter

_MODULE_UTILS = os.path.dirname(os.path.dirname(__file__))
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000  # Imports make many objects and no garbage.


class _SourceImporter(zipimporter):
    """Python's own compiles each file twice: once to learn its name, and once to run it."""

    def __init__(self, path: str) -> None:
        if not path.startswith(_MODULE_UTILS):
            raise ImportError(path)
        super().__init__(path)

    def get_filename(self, fullname: str) -> str:
        ending = "/__init__.py" if self.is_package(fullname) else ".py"
        return os.path.join(self.archive, self.prefix, fullname.rpartition(".")[2] + ending)


def speed_up_imports() -> None:
    """For the rest of the process, so only a module's `main` may call it."""
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    sys.path_hooks.insert(0, _SourceImporter)
    for path in [path for path in sys.path_importer_cache if path.startswith(_MODULE_UTILS)]:
        del sys.path_importer_cache[path]
