"""What a directory could hold if the power had failed while a module or hookd ran.

The program runs once, and the directory is noted just before each of its syncs. A sync makes one file's bytes durable,
or one directory's names. Each other file and directory is, in every combination, as it is now or as it was last synced.
"""

import os
import pickle
import stat
import tempfile
import threading
from contextlib import suppress
from fnmatch import fnmatch
from itertools import compress, product
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch


class Moment(NamedTuple):
    inodes: dict  # A file's bytes, or a directory's {name: (inode, whether that is a directory)}.
    syncing: int  # The inode that is about to be synced. 0 once the program has ended.
    name: str  # Its path within the directory.
    world: object  # What `witness` saw: things outside the directory, which no power loss takes back.


class Loss(NamedTuple):
    files: tuple  # (relative path, bytes)
    world: object
    acknowledged: bool  # The program had reported its result.

    def rebuild(self, root):
        root.mkdir()
        for name, content in self.files:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        return root


class Recording:
    """`run` forks the program, on a directory whose content so far is durable. `witness` gives a hashable value."""

    def __init__(self, root, witness, run):
        self._root = root.stat().st_ino
        self._pinned = {}
        one_thread = threading.Lock()
        with tempfile.TemporaryFile(buffering=0) as log:

            def noting(sync):
                def noted(fd):
                    name = os.path.relpath(os.readlink(f"/proc/self/fd/{fd}"), root)
                    with one_thread:
                        inodes, world = self._at_one_instant(root, witness)
                        log.write(pickle.dumps(Moment(inodes, os.fstat(fd).st_ino, name, world)))
                        sync(fd)

                return noted

            self._before = self._look(root)
            with patch("os.fsync", noting(os.fsync)), patch("os.fdatasync", noting(os.fdatasync)):
                self.result = run()
            self._moments, end = [], log.tell()
            log.seek(0)
            while log.tell() < end:
                self._moments.append(pickle.load(log))
        self._moments.append(Moment(self._look(root), 0, "", witness()))
        for fd in self._pinned.values():
            os.close(fd)

    def losses(self, without=None, worst_only=False):
        """Each distinct outcome. `without` is "files", "directories" or a pattern, as if those were never synced.

        With `worst_only`, the disk has nothing that was not synced.
        """
        found, durable = {}, dict(self._before)
        for now, syncing, name, world in self._moments:
            unsynced = [(inode, state) for inode, state in now.items() if durable.get(inode) != state]
            for written in product([False] if worst_only else [False, True], repeat=len(unsynced)):
                disk = {**durable, **dict(compress(unsynced, written))}
                found[Loss(tuple(_files(self._root, Path(), disk)), world, not syncing)] = None
            kind = "directories" if isinstance(now.get(syncing), dict) else "files"
            if syncing in now and without != kind and not (without and fnmatch(name, without)):
                durable[syncing] = now[syncing]
        return list(found)

    def _at_one_instant(self, root, witness):
        """Another thread may be writing meanwhile."""
        while True:
            with suppress(FileNotFoundError):
                seen = self._look(root), witness()
                if seen == (self._look(root), witness()):
                    return seen

    def _look(self, path):
        fd = os.open(path, os.O_PATH)  # Kept open, so that no later file gets this inode's number.
        if self._pinned.setdefault(os.fstat(fd).st_ino, fd) != fd:
            os.close(fd)
        if not path.is_dir():
            return {path.stat().st_ino: path.read_bytes()}
        names, inodes = {}, {}
        for child in sorted(path.iterdir()):
            names[child.name] = child.stat().st_ino, stat.S_ISDIR(child.stat().st_mode)
            inodes.update(self._look(child))
        return {path.stat().st_ino: names, **inodes}


def _files(directory, path, disk):
    for name, (inode, is_directory) in disk.get(directory, {}).items():
        if is_directory:
            yield from _files(inode, path / name, disk)
        else:
            yield path / name, disk.get(inode, b"")
