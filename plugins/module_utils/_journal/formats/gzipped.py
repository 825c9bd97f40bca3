"""Gzipped journal files. They are known by their first bytes, whatever their name."""

from __future__ import annotations

import errno
import gzip
import os
import zlib
from collections.abc import Iterator
from typing import BinaryIO, cast

GZIP_FAULTS = (EOFError, zlib.error, gzip.BadGzipFile)
_MAGIC = b"\x1f\x8b\x08"


class BrokenGzip(OSError):
    """Nothing is sent from such a file: its checksum is the only proof that what it gives is what was written."""

    def __init__(self, name: str) -> None:
        super().__init__(
            errno.EINVAL, "This gzip file is cut off or corrupt. `zcat` can copy what is left into a new file", name
        )


def is_gzipped(stream: BinaryIO) -> bool:
    return os.pread(stream.fileno(), len(_MAGIC), 0) == _MAGIC


def unpacked(stream: BinaryIO) -> BinaryIO:
    stream.seek(0)
    return cast(BinaryIO, gzip.GzipFile(fileobj=stream))


def unpacked_chunks(stream: BinaryIO, name: str) -> Iterator[bytes]:
    try:
        with unpacked(stream) as content:
            while chunk := content.read(1 << 20):
                yield chunk
    except GZIP_FAULTS as error:
        raise BrokenGzip(name) from error
