"""Keep the run's file for node_exporter's textfile collector. It is only ever replaced, so no scrape misses it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from .._report.files import replace_file
from .._report.metrics import marked_unfinished, render_metrics
from .._report.model import Report
from .._text import one_line
from .narrowing import is_one_off
from .playbook import Playbook
from .queue_playbook import QueuePlaybook

_MODE = 0o644  # Whatever the umask, as the collector runs as another user.


class MetricsFile:
    def __init__(self, playbook: Playbook, report_dir: Path, name: str) -> None:
        settings = playbook.step.settings
        fleet, directory = settings.get("recovery_fleet"), settings.get("recovery_metrics_dir")
        self._playbook = playbook
        self._labels = {"fleet": one_line(str(fleet or "")), "playbook": name}
        prefix = f"{quote(self._labels['fleet'], safe='')}." if fleet else ""
        self.path = Path(str(directory or report_dir)).expanduser().absolute() / f"{prefix}{name}.prom"

    def mark_unfinished(self) -> None:
        with suppress(OSError):  # `write` says what is wrong with the directory.
            # The last run's file is UTF-8, unless something else has damaged it.
            earlier = self.path.read_text(encoding="utf-8", errors="replace") if self.path.exists() else ""
            self._replace(marked_unfinished(earlier, self._labels))

    def write(self, report: Report) -> list[str]:
        """Returns warnings. A failure leaves the verdict alone: the alert on the last run's age makes it known."""
        reads_all = not isinstance(self._playbook, QueuePlaybook) and not is_one_off(self._playbook)
        try:
            self._replace(render_metrics(report, self._labels, self._playbook.queue_kinds, reads_all))
        except OSError as error:
            return [
                f"The metrics cannot be written to {one_line(str(self.path))}: {error.strerror}. "
                "Set recovery_metrics_dir to a directory that you may write to."
            ]
        return []

    def _replace(self, text: str) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(self.path, text, _MODE)
