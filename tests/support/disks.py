"""A small file system that can be filled. Mounting one takes root."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def small_disk(path, size="2m"):
    Path(path).mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=755", "tmpfs", path], check=True)
    try:
        yield Path(path)
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill(disk):
    """Take all that is free, and return the file that holds it."""
    ballast = Path(disk, "ballast")
    with ballast.open("ab", buffering=0) as stream, suppress(OSError):
        while True:
            stream.write(bytes(1 << 16))
    return ballast
