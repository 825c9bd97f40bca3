"""Work inside a directory that may belong to another user.

Every name is opened relative to one descriptor and no link is followed, so a link planted there never sends
root elsewhere. That holds for each step of a name such as `2026/12/24.jsonl` too. New files have their owner before
they have their name, so no kill leaves one that the directory's user cannot open.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import TracebackType
from typing import BinaryIO, NamedTuple

from .appending import append_lines
from .attributes import copy_attributes
from .errors import RecoveryError, explain

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY


class Access(NamedTuple):
    uid: int
    gid: int
    mode: int

    @classmethod
    def of(cls, info: os.stat_result) -> Access:
        return cls(info.st_uid, info.st_gid, info.st_mode & 0o777)

    def grant(self, fd: int) -> None:
        if os.geteuid() == 0:
            os.fchown(fd, self.uid, self.gid)
        else:
            with suppress(PermissionError):
                os.fchown(fd, -1, self.gid)
        os.fchmod(fd, self.mode)


class Directory:
    """An open directory. As a context manager it closes itself and turns an OSError into a RecoveryError."""

    def __init__(self, path: str, fd: int) -> None:
        self.path = path
        self.fd = fd

    @classmethod
    def find(cls, path: str) -> Directory | None:
        path = os.path.abspath(path)
        try:
            return cls(path, _open_as_root(path) if os.geteuid() == 0 else os.open(path, _DIRECTORY))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise RecoveryError(explain(OSError(error.errno, error.strerror), path)) from error

    @classmethod
    def make(cls, path: str) -> Directory:
        """Open `path`. What is missing of it is created, and belongs to the owner of its parent."""
        found = cls.find(path)
        if found:
            return found
        parent, name = os.path.split(os.path.abspath(path))
        with cls.make(parent) as above:
            return above.make_child(name, above.access_beside())

    def __enter__(self) -> Directory:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        os.close(self.fd)
        if isinstance(error, OSError):
            raise RecoveryError(explain(error, self.path)) from error

    def find_child(self, name: str) -> Directory | None:
        try:
            return Directory(os.path.join(self.path, name), self._open_below(name))
        except FileNotFoundError:
            return None

    def make_child(self, name: str, access: Access) -> Directory:
        found = self.find_child(name)
        if found:
            return found
        above, last = os.path.split(name)
        if above:
            with self.make_child(above, access) as parent:
                return parent.make_child(last, access)
        draft = _draft_name(name)
        os.mkdir(draft, 0o700, dir_fd=self.fd)
        fd = os.open(draft, _DIRECTORY | os.O_NOFOLLOW, dir_fd=self.fd)
        try:
            access._replace(mode=access.mode | (access.mode & 0o444) >> 2).grant(fd)
            self.rename(draft, name)
        except OSError as error:
            os.rmdir(draft, dir_fd=self.fd)
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                raise
        finally:
            os.close(fd)
        self.sync()
        return self.make_child(name, access)

    def access_beside(self, name: str | None = None) -> Access:
        """Owner and mode for a new file: those of the file `name` if it exists, else the directory's."""
        home = Access.of(os.fstat(self.fd))
        model = self.stat(name) if name else None
        if model is None or not stat.S_ISREG(model.st_mode):
            return home._replace(mode=home.mode & 0o664 | 0o600)
        # A file that root left here is no reason to shut out the directory's user.
        owner = Access.of(model) if model.st_uid or not home.uid else home
        return owner._replace(mode=model.st_mode & 0o666 | 0o600)

    def names(self, folder: str = "") -> list[str]:
        """Those in a subdirectory start with its name. A missing one has none."""
        if not folder:
            return sorted(os.listdir(self.fd))
        with suppress(FileNotFoundError, NotADirectoryError), self._locate(f"{folder}/.") as (fd, dummy):
            return [f"{folder}/{name}" for name in sorted(os.listdir(fd))]
        return []

    def stat(self, name: str) -> os.stat_result | None:
        try:
            return self.existing(name)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def existing(self, name: str) -> os.stat_result:
        """Like `stat`, for a file that must be there."""
        if "/" not in name:  # A listing comes here once for each of many thousand files.
            return os.lstat(name, dir_fd=self.fd)
        with self._locate(name) as (fd, last):
            return os.lstat(last, dir_fd=fd)

    def open(self, name: str, flags: int = os.O_RDONLY, create: Access | None = None) -> int:
        """Open a regular file, which with `create` is made first if it is missing."""
        while True:
            try:
                with self._locate(name) as (parent, last):
                    fd = os.open(last, flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
                    info = os.fstat(fd)
                    linked = info.st_nlink > 1 and os.geteuid() == 0
                    planted = linked and not {os.fstat(parent).st_uid, os.fstat(self.fd).st_uid} <= {0, info.st_uid}
                break
            except FileNotFoundError:
                if create is None:
                    raise
                with suppress(FileExistsError):
                    os.close(self._create(name, create))
                self.sync(os.path.dirname(name))
        if planted or not stat.S_ISREG(info.st_mode):
            os.close(fd)
            raise OSError(errno.EINVAL, "A hard link to another user's file" if planted else "Not a regular file", name)
        return fd

    @contextmanager
    def opened(self, name: str, flags: int = os.O_RDONLY, create: Access | None = None) -> Iterator[int]:
        fd = self.open(name, flags, create)
        try:
            yield fd
        finally:
            os.close(fd)

    def reader(self, name: str) -> BinaryIO:
        return os.fdopen(self.open(name), "rb", buffering=1 << 16)

    def read(self, name: str) -> bytes:
        """A missing file reads as empty."""
        try:
            with self.reader(name) as stream:
                return stream.read()
        except FileNotFoundError:
            return b""

    def lines(self, name: str) -> Iterator[bytes]:
        """A missing file has no lines."""
        with suppress(FileNotFoundError), self.reader(name) as stream:
            yield from stream

    def write_new(self, name: str, chunks: Iterable[bytes], access: Access, like: str | None = None) -> None:
        """Write and fsync a file that does not exist yet, with the extended attributes of the file `like`.

        A failure leaves no file.
        """
        fd = self._create(name, access)
        try:
            with os.fdopen(fd, "wb") as stream:
                if like:
                    with suppress(FileNotFoundError, PermissionError), self.opened(like) as model:
                        copy_attributes(model, fd)
                stream.writelines(chunks)
                stream.flush()
                os.fsync(fd)
        except OSError:
            self.remove(name)
            raise

    def replace(self, name: str, chunks: Iterable[bytes], access: Access | None = None) -> None:
        """Write a file atomically and durably. One that exists keeps its owner, group, mode, ACL and attributes."""
        old = self.stat(name)
        self.discard_unfinished(name)
        if old and stat.S_ISREG(old.st_mode):
            self.write_new(unfinished_name(name), chunks, Access.of(old), like=name)
        else:
            self.write_new(unfinished_name(name), chunks, access or self.access_beside())
        self.rename(unfinished_name(name), name)
        self.sync(os.path.dirname(name))

    def discard_unfinished(self, name: str) -> None:
        """Remove what a killed `replace` of this file left."""
        self.remove(unfinished_name(name))

    def append(self, name: str, lines: bytes, create: Access) -> None:
        with self.opened(name, os.O_RDWR | os.O_APPEND, create) as fd:
            append_lines(fd, lines)

    def rename(self, old: str, new: str) -> None:
        with self._locate(old) as (source, old_last), self._locate(new) as (target, new_last):
            os.rename(old_last, new_last, src_dir_fd=source, dst_dir_fd=target)

    def rename_if_free(self, old: str, new: str) -> None:
        """Raises FileExistsError instead of replacing `new`. A kill in between leaves the file under both names."""
        with self._locate(old) as (source, old_last), self._locate(new) as (target, new_last):
            os.link(old_last, new_last, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
        self.remove(old)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError), self._locate(name) as (fd, last):
            os.unlink(last, dir_fd=fd)

    def sync(self, folder: str = "") -> None:
        """Make the names in the directory durable, or those in a subdirectory that is still there."""
        with suppress(FileNotFoundError), self._locate(os.path.join(folder, ".")) as (fd, dummy):
            os.fsync(fd)

    @contextmanager
    def _locate(self, name: str) -> Iterator[tuple[int, str]]:
        """A descriptor of the directory that holds `name`, and its name there."""
        folder, dummy, last = name.rpartition("/")
        fd = self._open_below(folder) if folder else self.fd
        try:
            yield fd, last
        except OSError as error:
            error.filename = name if error.filename == last else error.filename
            raise
        finally:
            if folder:
                os.close(fd)

    def _open_below(self, folder: str) -> int:
        fd = os.dup(self.fd)
        try:
            for step in folder.split("/"):
                if step == "..":
                    raise OSError(errno.EINVAL, "This leads out of the directory")
                above, fd = fd, os.open(step, _DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
                os.close(above)
        except OSError as error:
            os.close(fd)
            error.filename = folder
            raise
        return fd

    def _create(self, name: str, access: Access) -> int:
        owned = os.geteuid() != 0 or access.uid == 0
        draft = name if owned else _draft_name(name)
        with self._locate(draft) as (parent, last):
            fd = os.open(last, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        try:
            access.grant(fd)
            if not owned:
                self.rename_if_free(draft, name)
        except OSError:
            os.close(fd)
            self.remove(draft)
            raise
        return fd


def unfinished_name(name: str) -> str:
    """What a file is called while it is being written to take the place of `name`."""
    folder, last = os.path.split(name)
    return os.path.join(folder, f".{last}.writing")


def _draft_name(name: str) -> str:
    folder, last = os.path.split(name)
    return os.path.join(folder, f".{last[:200]}.new-{os.urandom(4).hex()}")


def _open_as_root(path: str) -> int:
    """Walk down `path`, and follow a user's link only into a directory of that same user."""
    steps = path.split("/")[::-1]
    planters: list[int] = []
    fd = os.open("/", _DIRECTORY)
    try:
        while steps:
            step = steps.pop() or "."
            info = os.lstat(step, dir_fd=fd)
            if stat.S_ISLNK(info.st_mode):
                planters.append(info.st_uid or os.fstat(fd).st_uid)
                if len(planters) > 40:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                target = os.readlink(step, dir_fd=fd)
                steps += target.split("/")[::-1] + (["/"] if target.startswith("/") else [])
            else:
                above, fd = fd, os.open(step, _DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
                os.close(above)
        if set(planters) - {0, os.fstat(fd).st_uid}:
            raise RecoveryError(
                f"{path} leads through a user's link into a directory that is not theirs, so root will not follow it. "
                "If that is intended, give the real path."
            )
        return os.dup(fd)
    finally:
        os.close(fd)
