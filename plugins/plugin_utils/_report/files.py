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
_SUMMARY = "md"
_WITH_SAMPLES = ("json", "html")
_PRIVATE = 0o600  # Payloads may hold personal data.


def write_files(report: Report, summary: str, directory: Path, name: str) -> dict[str, str]:
    """The latest report has a fixed name for pipelines. An incident takes several runs, so `history` keeps each."""
    stamp = report.started.replace("-", "").replace(":", "")
    texts = {**{suffix: render(report) for suffix, render in _RENDERERS.items()}, _SUMMARY: summary}
    has_samples = any(cause.sample for cause in report.causes + report.waiting)
    mode = _PRIVATE if has_samples or any(store.items for dummy, store in report.stores()) else None
    try:
        (directory / "history").mkdir(parents=True, exist_ok=True)
        for suffix, text in texts.items():
            for path in (directory / "history" / f"{stamp}-{name}.{suffix}", directory / f"{name}.{suffix}"):
                replace_file(path, text, mode if suffix in _WITH_SAMPLES else None)
    except OSError as error:
        raise RecoveryError(
            f"The report cannot be written into {directory}: {error.strerror}. The table above is complete, and "
            "the hosts are as it says. Set recovery_report_dir to a directory that you may write to."
        ) from error
    return {suffix: str(directory / f"{name}.{suffix}") for suffix in texts}


def remove_files(directory: Path, name: str) -> None:
    for suffix in (*_RENDERERS, _SUMMARY):
        with suppress(OSError):  # Writing the new one says what is wrong with the directory.
            (directory / f"{name}.{suffix}").unlink()


def replace_file(path: Path, text: str, mode: int | None = None) -> None:
    """A reader gets the old text or the new, and never a part. The draft's name has no suffix that one looks for."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if mode is not None:
            draft.touch(mode)
            draft.chmod(mode)  # Whatever the umask.
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
