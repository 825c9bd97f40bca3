"""The ledger on disk: reading, locking and saving it as its owner does."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Callable, TypedDict

from .._common.directory import Directory
from .._common.errors import RecoveryError, explain
from .._common.locks import Holder, acquire, find_holder
from .._common.text import some
from .ledger import Ledger
from .record import DISPATCHING, Record
from .slots import Slots

MOST_BYTES = 256 << 20
_FEW_ROWS = 500  # Up to here, writing the whole file takes hardly longer than its fsync.
_MOST_SLOTS = 50_000  # About 3 MB of blank lines.


class LedgerParams(TypedDict):
    path: str
    prefix: str


class WriterParams(LedgerParams):
    lock_timeout: float


def ledger_options(writes: bool = True) -> dict[str, Any]:
    """The argument spec of the documentation fragments `ledger` and `ledger.writer`."""
    options = {"path": {"type": "path", "required": True}, "prefix": {"type": "str", "default": "serve:"}}
    return {**options, "lock_timeout": {"type": "float", "default": 10}} if writes else options


class LedgerFile:
    def __init__(self, directory: Directory, name: str, prefix: str) -> None:
        if not prefix:
            raise RecoveryError(
                "prefix is empty, so every row of the file would count as a record. The usual prefix is `serve:`."
            )
        self.directory = directory
        self.name = name
        self.path = os.path.join(directory.path, name)
        self._prefix = prefix
        self._upcoming: Sequence[str] = ()
        self._slots: Slots | None = None

    def exists(self) -> bool:
        return self.directory.stat(self.name) is not None

    def load(self) -> Ledger:
        info = self.directory.stat(self.name)
        if info and info.st_size > MOST_BYTES:
            raise RecoveryError(f"{self.path} is over the limit of {MOST_BYTES >> 20} MiB. Is it the state file?")
        try:
            stream = self.directory.reader(self.name)
        except FileNotFoundError:
            return Ledger(self.path, self._prefix, b"")
        with stream:
            return Ledger(self.path, self._prefix, stream)

    def save(self, ledger: Ledger) -> None:
        if ledger.unsaved:
            self.directory.replace(self.name, ledger.lines())
            ledger.unsaved = False

    def commit(self, ledger: Ledger, records: Mapping[str, Record]) -> None:
        """Set records and save. If the save fails, `ledger` has them as they were."""
        before = {record_id: ledger.records[record_id] for record_id in records}
        slots = None if ledger.unsaved else self._slots
        for record_id, record in records.items():
            ledger.put(record_id, record)
        try:
            if slots and slots.write({ledger.key(name): record.written for name, record in records.items()}):
                ledger.unsaved = False
            elif self._upcoming:
                self._save_with_slots(ledger, next(iter(records)))
            else:
                self.save(ledger)
        except OSError:
            for record_id, record in before.items():
                ledger.put(record_id, record)
            raise

    @contextmanager
    def committing_one_by_one(self, ledger: Ledger, ids: Sequence[str]) -> Iterator[None]:
        """These ids are about to be committed in this order. Meanwhile a commit's cost does not grow with the file."""
        self._upcoming = ids if len(ledger.rows) > _FEW_ROWS else ()
        try:
            yield
        finally:
            slots, self._slots, self._upcoming = self._slots, None, ()
            if slots:
                slots.close()
                with suppress(OSError):  # This only takes the blank lines out, so a full disk is no failure.
                    self.directory.replace(self.name, ledger.lines())

    def _save_with_slots(self, ledger: Ledger, next_id: str) -> None:
        if self._slots:
            self._slots.close()
        self._upcoming = self._upcoming[self._upcoming.index(next_id) :]
        keys = set(map(ledger.key, self._upcoming[:_MOST_SLOTS]))
        self._slots = Slots(self.directory, self.name, ledger.rows.as_written(), keys)
        ledger.unsaved = False

    def holder(self) -> Holder | None:
        with suppress(FileNotFoundError), self.directory.opened(f"{self.name}.lock") as fd:
            return find_holder(fd)
        return None

    def observe(self) -> tuple[Ledger, Holder | None]:
        """The ledger and the holder of its lock at one moment, without taking the lock."""
        for dummy in range(4):
            version = self.version()
            try:
                ledger = self.load()
            except RecoveryError:
                # A read can meet a record just as a dispatch changes it in place.
                if version == self.version() and not self.holder():
                    raise
                continue
            holder = self.holder()
            # Without a holder, a `dispatching` record is interrupted, unless its writer finished just now.
            if holder or version == self.version():
                return ledger, holder
            del ledger  # Never two in memory.
        return self.load(), self.holder()

    def version(self) -> object:
        """Differs after every save."""
        info = self.directory.stat(self.name)
        return info and (info.st_ino, info.st_ctime_ns)

    @contextmanager
    def locked(self, timeout: float) -> Iterator[Ledger]:
        """Hold the lock, and yield the ledger as it is then."""
        with self.directory.opened(f"{self.name}.lock", os.O_RDWR, self.directory.access_beside(self.name)) as fd:
            if not acquire(fd, timeout):
                raise RecoveryError(refusal(self.path, find_holder(fd)))
            # The pid is a courtesy to the owner's messages. A full disk must not keep us from the lock.
            with suppress(OSError):
                os.ftruncate(fd, os.pwrite(fd, b"%d\n" % os.getpid(), 0))
            yield self.load()


def refusal(path: str, holder: Holder | None) -> str:
    return (
        f"{path}.lock is held by {holder or 'another process'}. `nova-wake serve` holds it for as long as it runs: "
        "stop that service, run again, then start it. For a holder that will finish, raise lock_timeout. "
        "Never delete the lock file."
    )


@contextmanager
def open_ledger(path: str, prefix: str) -> Iterator[LedgerFile]:
    parent, name = os.path.split(os.path.abspath(path))
    directory = Directory.find(parent)
    if directory is None:
        raise RecoveryError(f"{parent} does not exist, so {path} cannot be a ledger. Check the path and the host.")
    with directory:
        yield LedgerFile(directory, name, prefix)


def edit(
    params: WriterParams,
    check_mode: bool,
    dry_run: Callable[[Ledger], dict[str, Any]],
    perform: Callable[[LedgerFile, Ledger], dict[str, Any]],
    deadline: float | None = None,
) -> dict[str, Any]:
    """The shape of every module that writes: do a dry run in memory, then take the lock and perform.

    Both steps get a ledger whose interrupted records are already uncertain. A dry run that changes nothing is
    the result, so a second run neither needs the lock nor creates its file.
    """
    with open_ledger(params["path"], params["prefix"]) as file:
        ledger, holder = file.observe()
        recovered = 0 if holder else len(ledger.recover())
        try:
            result = _result(ledger, recovered, dry_run(ledger))
        except RecoveryError:
            # The ids may only look wrong because the lock's holder has them in flight.
            if check_mode or not (holder and ledger.ids(DISPATCHING)):
                raise
        else:
            if check_mode or not result["changed"]:
                return {**result, "warnings": [*result.get("warnings", ()), *_about_holder(ledger, holder)]}
        del ledger  # Never two in memory.
        with file.locked(min(params["lock_timeout"], deadline or params["lock_timeout"])) as ledger:
            recovered = len(ledger.recover())
            version = file.version()
            try:
                result = perform(file, ledger)
                file.save(ledger)
            except (RecoveryError, OSError) as error:
                saved = {"changed": version != file.version() and bool(ledger.changed_ids())}
                ledger.recover()  # What could not be saved blocks the next run.
                failed = _result(ledger, recovered, {**saved, **getattr(error, "result", {})})
                raise RecoveryError(explain(error, file.directory.path), failed) from error
            return _result(ledger, recovered, result)


def _about_holder(ledger: Ledger, holder: Holder | None) -> list[str]:
    if holder and ledger.changed_ids():
        return [refusal(ledger.path, holder)]
    if holder and ledger.ids(DISPATCHING):
        return [
            f"{ledger.path}: {some(ledger.ids(DISPATCHING))} count as being sent, because {holder} holds the "
            "lock. If that process is not sending them, they are uncertain. Run again once it has released the "
            "lock."
        ]
    return []


def _result(ledger: Ledger, recovered: int, particulars: dict[str, Any]) -> dict[str, Any]:
    return {**ledger.summary(), "recovered": recovered, **particulars}
