"""`quarantine/` in a journal's directory: what was set aside, each piece with where it came from and why."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

from ..._common.directory import Directory
from ..._common.errors import RecoveryError
from ..._common.text import printable
from ..._common.times import format_time, now
from ..formats.entry import Entry, stamp_seconds
from ..formats.parsing import NUL_BYTES, Piece, parse_line
from ..listing.names import DATE, QUARANTINE, claim_name, day_of, kept_name, todays_name
from ..selecting.selection import Selection
from .claim import Claim

FORMAT = 1
_RECORDS = "records.ndjson"  # Not `.jsonl`, which the journal's owner would count.
_WITHOUT = "records.without-"
_SLASH = "%2F"
_MOST_INLINE_DAMAGE = 1 << 16


class QuarantineRecord(TypedDict, total=False):
    """One line of the records. People edit that file, so a reader trusts no key to be there or to have its type."""

    format: int
    when: str
    file: str
    claim: str
    offset: int
    length: int
    reason: str
    entry: str  # Damage has `text` and `base64` in its place, or `stored_in` if it is large.
    text: str
    base64: str
    stored_in: str


def records(journal: Directory) -> Iterator[QuarantineRecord]:
    quarantine = journal.find_child(QUARANTINE)
    if quarantine:
        with quarantine:
            yield from filter(None, (_parse(quarantine, line) for line in quarantine.lines(_RECORDS)))


def stat(journal: Directory) -> os.stat_result | None:
    return journal.stat(f"{QUARANTINE}/{_RECORDS}")


def folders(journal: Directory) -> set[str]:
    """The subdirectories that its entries came from."""
    return {os.path.dirname(_origin(record)) for record in records(journal)}


def _origin(record: QuarantineRecord) -> str:
    """Empty if an edit has made it a name that is not inside the journal."""
    origin = str(record.get("file"))
    return "" if "\0" in origin or {"", ".", ".."} & set(origin.split("/")) else origin


def holds_data(record: QuarantineRecord) -> bool:
    return record.get("reason") != NUL_BYTES


def cause_of(record: QuarantineRecord) -> str:
    """Its reason, without the detail that differs from entry to entry."""
    return printable(str(record.get("reason")).partition(" (")[0], 200)


def entry_of(record: QuarantineRecord) -> Entry | None:
    """None for damage."""
    text = record.get("entry")
    pieces = parse_line(0, text.encode("utf-8", "replace")) if isinstance(text, str) else []
    return pieces[0] if len(pieces) == 1 and isinstance(pieces[0], Entry) else None


def selected_entry(record: QuarantineRecord, selection: Selection) -> Entry | None:
    """As in the journal, an entry without a time has the date of the file that it was in."""
    if selection.cause not in (None, cause_of(record)):
        return None
    entry = entry_of(record)
    file_time = day_of(str(record.get("file"))) or stamp_seconds(record.get("when"))
    reason = str(record.get("reason"))
    return entry if entry and selection.takes(entry, entry.time or file_time or 0, reason) else None


def set_aside(claim: Claim, pieces: Sequence[Piece], reason: str = "") -> None:
    """Make the pieces durable in the quarantine, then erase them. `reason` is for entries; damage has its own."""
    if not pieces:
        return
    claim.keep_unpacked()
    access = claim.directory.access_beside(claim.name)
    quarantine = claim.directory.make_child(QUARANTINE, access)
    try:
        source: QuarantineRecord = {
            "format": FORMAT,
            "when": format_time(now()),
            "file": claim.file.origin,
            "claim": claim.identity,
        }
        lines = []
        for piece in pieces:
            record: QuarantineRecord = {**source, "offset": piece.offset, "length": piece.length}
            if isinstance(piece, Entry):
                record.update({"reason": reason, "entry": piece.raw.decode()})
            elif not piece.holds_data:
                record.update({"reason": piece.reason})
            elif piece.length <= _MOST_INLINE_DAMAGE:
                raw = b"".join(claim.read(piece.offset, piece.length))
                text = raw.decode("utf-8", "backslashreplace")
                record.update({"reason": piece.reason, "text": text[:1000], "base64": base64.b64encode(raw).decode()})
            else:
                record.update({"reason": piece.reason, "stored_in": f"damage-{os.urandom(6).hex()}.bin"})
                quarantine.write_new(record["stored_in"], claim.read(piece.offset, piece.length), access)
                quarantine.sync()
            lines.append(json.dumps(record).encode() + b"\n")
        quarantine.append(_RECORDS, b"".join(lines), access)
    finally:
        os.close(quarantine.fd)
    claim.erase((piece.offset, piece.length) for piece in pieces)


def finish_setting_aside(journal: Directory, claims: Sequence[Claim]) -> None:
    """Erase what a killed run had put in the quarantine already, so that it is not in two places."""
    by_identity = {claim.identity: claim for claim in claims}
    for record in records(journal) if claims else ():
        claim, offset, length = by_identity.get(str(record.get("claim"))), record.get("offset"), record.get("length")
        if (
            claim
            and isinstance(offset, int)
            and isinstance(length, int)
            and 0 <= offset <= claim.file.info.st_size - length
        ):
            claim.erase([(offset, length)])


def put_back(journal: Directory, selection: Selection) -> None:
    """Move entries into a new claim, for the caller to adopt and hand back.

    The records without them are written first, under a name that points at the claim. Renaming that file over
    the records is the one step that makes the move count; see `undo_putting_back`.
    """
    quarantine = journal.find_child(QUARANTINE)
    if quarantine is None:
        return

    def split() -> Iterator[tuple[bytes, Entry | None]]:
        for line in quarantine.lines(_RECORDS):
            yield line, selected_entry(_parse(quarantine, line) or {}, selection)

    with quarantine:
        name, access = claim_name(_name_for_put_back(journal, selection)), quarantine.access_beside(_RECORDS)
        folder, without = os.path.dirname(name), _WITHOUT + name.replace("/", _SLASH)
        if folder:
            os.close(journal.make_child(folder, journal.access_beside()).fd)
        try:
            quarantine.write_new(without, (line for line, entry in split() if not entry), access)
            quarantine.sync()
            journal.write_new(name, (entry.raw + b"\n" for dummy, entry in split() if entry), access)
            journal.sync(folder)
        except OSError:
            undo_putting_back(journal)
            raise
        quarantine.rename(without, _RECORDS)
        quarantine.sync()


def _name_for_put_back(journal: Directory, selection: Selection) -> str:
    """One that the patterns which found the entries select again, and that makes no stranger of another file."""
    origin = next((_origin(record) for record in records(journal) if selected_entry(record, selection)), "")
    daily = DATE.match(origin) and origin.endswith(".jsonl") and "/" not in origin
    return todays_name() if not origin or (daily and selection.files.selects(todays_name())) else kept_name(origin)


def undo_putting_back(journal: Directory) -> None:
    """Remove the copies that an unfinished `put_back` made. The entries are still in the records."""
    quarantine = journal.find_child(QUARANTINE)
    if quarantine:
        with quarantine:
            for name in quarantine.names():
                if name.startswith(_WITHOUT):
                    spelled = name.removeprefix(_WITHOUT)
                    for copy in dict.fromkeys((spelled, spelled.replace(_SLASH, "/"))):
                        journal.remove(copy)
                        journal.sync(os.path.dirname(copy))
                    quarantine.remove(name)


def _parse(quarantine: Directory, line: bytes) -> QuarantineRecord | None:
    """None for a torn record. Its piece had not been erased yet, so it was set aside again."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict):
        return None
    if record.get("format", FORMAT) != FORMAT:
        raise RecoveryError(f"{quarantine.path} was written by a newer release of outage.recovery. Upgrade to read it.")
    return cast(QuarantineRecord, record)
