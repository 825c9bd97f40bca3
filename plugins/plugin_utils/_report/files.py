"""Write the report's files."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

from ...module_utils._common.errors import RecoveryError
from .junit import render_junit
from .model import Report
from .page import render_page

_RENDERERS = {
    "json": lambda report: json.dumps(report.as_json(), indent=1) + "\n",
    "xml": render_junit,
    "html": render_page,
}


def write_files(report: Report, directory: Path, name: str) -> dict[str, str]:
    """The latest report has a fixed name for pipelines. An incident takes several runs, so `history` keeps each."""
    stamp = report.started.replace("-", "").replace(":", "")
    try:
        (directory / "history").mkdir(parents=True, exist_ok=True)
        for suffix, render in _RENDERERS.items():
            text = render(report)
            for path in (directory / "history" / f"{stamp}-{name}.{suffix}", directory / f"{name}.{suffix}"):
                draft = path.with_name(f".{path.name}.{os.getpid()}")
                draft.write_text(text, encoding="utf-8")
                draft.replace(path)
    except OSError as error:
        raise RecoveryError(
            f"The report cannot be written into {directory}: {error.strerror}. The table above is complete, and "
            "the hosts are as it says. Set recovery_report_dir to a directory that you may write to."
        ) from error
    return {suffix: str(directory / f"{name}.{suffix}") for suffix in _RENDERERS}


def remove_files(directory: Path, name: str) -> None:
    for suffix in _RENDERERS:
        with suppress(OSError):  # Writing the new one says what is wrong with the directory.
            (directory / f"{name}.{suffix}").unlink()
