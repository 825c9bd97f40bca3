"""The file of an export. It appears whole or not at all, and never takes the place of an edited one unasked."""

from __future__ import annotations

import fcntl
import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from .directory import Access, Directory
from .errors import RecoveryError

_PRIVATE = 0o600


def save(path: str, chunks: Iterable[bytes], force: bool, check_mode: bool) -> bool:
    """Returns whether the file changed. In check mode it reads `chunks` only to tell."""
    parent, name = os.path.split(os.path.abspath(path))
    directory = Directory.find(parent)
    if directory is None:
        raise RecoveryError(f"dest: the directory {parent} does not exist on the host that runs this task. Make it.")
    draft = f".{name[:200]}.writing"
    with directory:
        if check_mode or _is_protected(directory, name, force):
            return _differs(directory, name, chunks, force)
        with _new_draft(directory, draft) as stream:
            changed = _differs(directory, name, _written(chunks, stream), force)
            if changed:
                old = directory.stat(name)
                Access.of(old or os.fstat(stream.fileno()))._replace(mode=_PRIVATE).grant(stream.fileno())
                stream.flush()
                os.fsync(stream.fileno())
                directory.rename(draft, name)
                directory.sync()
            return changed


def _is_protected(directory: Directory, name: str, force: bool) -> bool:
    """An empty file is not: that is what mktemp leaves."""
    old = directory.stat(name)
    if old and not stat.S_ISREG(old.st_mode):
        raise RecoveryError(f"dest: {os.path.join(directory.path, name)} is not a regular file. Name a file.")
    return bool(old and old.st_size and not force)


def _differs(directory: Directory, name: str, chunks: Iterable[bytes], force: bool) -> bool:
    """Reads `chunks` to their end."""
    with directory.reader(name) if directory.stat(name) else io.BytesIO() as old:
        same = directory.stat(name) is not None
        for chunk in chunks:
            same = same and old.read(len(chunk)) == chunk
        if same and not old.read(1):
            return False
    if _is_protected(directory, name, force):
        raise RecoveryError(
            f"dest: {os.path.join(directory.path, name)} exists with other content, which may be someone's edits or "
            "the only copy of those messages. Choose another name, or pass `force: true` to overwrite it."
        )
    return True


def _written(chunks: Iterable[bytes], stream: BinaryIO) -> Iterator[bytes]:
    for chunk in chunks:
        stream.write(chunk)
        yield chunk


@contextmanager
def _new_draft(directory: Directory, draft: str) -> Iterator[BinaryIO]:
    """Whoever holds a draft's lock owns its name. So this waits for another export, and removes a killed one's."""
    while True:
        try:
            fd, ours = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _PRIVATE, dir_fd=directory.fd), True
        except FileExistsError:
            try:
                fd, ours = directory.open(draft, os.O_WRONLY), False
            except FileNotFoundError:
                continue
        with os.fdopen(fd, "wb") as stream:
            fcntl.flock(fd, fcntl.LOCK_EX)
            try:
                if ours and _is_named(directory, draft, fd):
                    yield stream
                    return
            finally:
                if _is_named(directory, draft, fd):
                    directory.remove(draft)


def _is_named(directory: Directory, name: str, fd: int) -> bool:
    named = directory.stat(name)
    return named is not None and os.path.samestat(named, os.fstat(fd))
