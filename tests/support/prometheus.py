"""Prometheus's own programs, as the judges of the metrics."""

import re
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from tests.support.waiting import free_port, wait_for


def promtool(*arguments, stdin=""):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def series(text):
    """Maps each of the collection's series, as it is written, to its value."""
    return {name: float(value) for name, value in re.findall(r"(?m)^(outage_recovery_.*) (\S+)$", text)}


def values(text, name, **labels):
    wanted = [f"outage_recovery_{name}{{", *(f'{key}="{value}"' for key, value in labels.items())]
    return [value for written, value in series(text).items() if all(part in written for part in wanted)]


@contextmanager
def node_exporter(directory):
    """Yields a function that scrapes its textfile collector, and requires that it found no fault."""
    address = f"127.0.0.1:{free_port()}"
    options = ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={directory}"]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get():
        with suppress(OSError), opener.open(f"http://{address}/metrics") as reply:
            return reply.read().decode()

    def scrape():
        wait_for(get)
        text = get()
        assert "\nnode_textfile_scrape_error 0\n" in text
        assert 'promhttp_metric_handler_errors_total{cause="gathering"} 0\n' in text
        return text

    with subprocess.Popen(["prometheus-node-exporter", f"--web.listen-address={address}", *options]) as process:
        try:
            yield scrape
        finally:
            process.kill()
