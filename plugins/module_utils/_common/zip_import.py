"""Ansible sends a module as a zip file of sources. Python's importer for those compiles each source twice."""

from __future__ import annotations

import os
import sys
from zipimport import zipimporter


class _Importer(zipimporter):
    def get_filename(self, fullname: str) -> str:
        """Python's own compiles the source here, only to learn whether the zip file has bytecode for it."""
        name = fullname.rpartition(".")[2]
        source = os.path.join(name, "__init__.py") if self.is_package(fullname) else f"{name}.py"
        return os.path.join(self.archive, self.prefix, source)


def compile_once() -> None:
    """For what is imported of this collection from now on."""
    if not isinstance(__spec__.loader, zipimporter):
        return
    collection = os.path.dirname(os.path.dirname(__file__))

    def importer_for(path: str) -> zipimporter:
        if not path.startswith(collection):
            raise ImportError(path)
        return _Importer(path)

    sys.path_hooks.insert(0, importer_for)
    for path in [path for path in sys.path_importer_cache if path.startswith(collection)]:
        del sys.path_importer_cache[path]
