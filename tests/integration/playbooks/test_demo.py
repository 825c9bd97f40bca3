import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.ansible import ROOT


def test_the_demo_recovers_everything_cleans_up_and_ends_with_the_report(tmp_path):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)  # PostgreSQL does not run as root.
        command = ["env", f"TMPDIR={scratch}", sys.executable, "-m", "demo", tmp_path]
        done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        assert list(Path(scratch).glob("outage-*")) == []
    assert done.stdout.count(", 0 twice") == 5
    assert "recover: done" in Path(done.stdout.splitlines()[-1]).read_text(encoding="utf-8")
