"""Runs on the controller: pack hookd's code, and its wheels if there are any, into one archive each.

Copying a directory costs Ansible a round trip for each file. Arguments: a directory for the archives, and the
options as JSON. Prints JSON.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

COLLECTION = Path(__file__).resolve().parents[3]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def pack(files: dict[str, Path], directory: Path) -> dict[str, str]:
    """Its id depends on names and content alone, so another checkout of the same code restarts nothing."""
    contents = {name: path.read_bytes() for name, path in files.items()}
    identity = digest({name: hashlib.sha256(data).hexdigest() for name, data in contents.items()})
    archive = directory / f"hookd-{identity}.zip"
    if not archive.exists():
        # Every host's fork does this at once, and each must write the same bytes.
        with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file, zipfile.ZipFile(file, "w") as packed:
            for name in sorted(contents):
                packed.writestr(zipfile.ZipInfo(name), contents[name])
        os.replace(file.name, archive)
    return {"id": identity, "archive": str(archive)}


def code_files() -> dict[str, Path]:
    return {
        f"ansible_collections/outage/recovery/{path.relative_to(COLLECTION)}": path
        for package in ("hookd", "plugins/module_utils")
        for path in (COLLECTION / package).rglob("*.py")
    }


def wheel_files(directory: str | None) -> dict[str, Path]:
    path = Path(directory or "").expanduser()
    return {wheel.name: wheel for wheel in path.glob("*.whl")} if path.is_absolute() else {}


def requirements(psycopg: bool) -> list[str]:
    for_pgmq = [line for line in _listed("requirements.txt") if psycopg and line.startswith("psycopg")]
    return sorted(_listed("hookd/requirements.txt") + for_pgmq)


def _listed(file: str) -> list[str]:
    lines = (COLLECTION / file).read_text(encoding="utf-8").splitlines()
    return list(filter(None, (line.partition("#")[0].strip() for line in lines)))


def bundle(directory: Path, options: dict[str, Any]) -> dict[str, Any]:
    needed = requirements(options["psycopg"])
    found = wheel_files(options["wheels"])
    wheels = pack(found, directory) if found else None
    return {
        "code": pack(code_files(), directory),
        "wheels": wheels,
        "requirements": needed,
        "dependencies_id": digest([needed, wheels and wheels["id"]]),
    }


if __name__ == "__main__":
    json.dump(bundle(Path(sys.argv[1]), json.loads(sys.argv[2])), sys.stdout)
