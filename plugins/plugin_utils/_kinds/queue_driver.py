"""What the playbooks need to know about one driver of the queue engine. `QueueKind` does the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ...module_utils._survey.entries import Entry
from .._run.entry_checks import Options
from .._run.reading import ALL_KINDS


@dataclass(frozen=True)
class QueueDriver:
    name: str  # What the report calls one of its stores. `module_utils/_survey/<name>.py` reads them.
    variable: str  # The inventory's list. Several drivers can share one: see `claims` and `also_counts`.
    shortcuts: Mapping[str, str]  # Variables that make one more entry, each with its key. The address comes first.
    tags: tuple[str, ...]  # No other driver has the first.
    column: str  # The heading of its failed jobs in the table.
    section: str  # The key of its rows in the JSON report. Drivers can share one.

    modules: str  # The start of the names <modules>_replay, <modules>_flush and <modules>_restore.
    # The argument specs of those modules, and of what the reader takes. `server` is the part that all of them have.
    server: Options
    info: Options
    replay: Options
    flush: Options
    restore: Options
    survey_module: str = ALL_KINDS  # One that has only its reader is quicker to pack and to send.
    noun: str | None = None  # For one of its stores, if `name` is no word for that.
    secret_keys: tuple[str, ...] = ()
    selects_by: tuple[str, ...] = ()  # Options of its own in which two entries differ if they mean different work.

    filters_by: tuple[str, ...] = ()  # More of those, which a flush or a restore does not take from the entry.
    spell_out: Callable[[Entry], Entry] = dict  # Makes two spellings of one selection equal, so that it runs once.
    for_found_queues: Entry = field(default_factory=dict)  # Options for a run that names a dead-letter queue it found.
    queue_name: Callable[[str], str] = str  # As readings and checked entries spell it.
    # Whether an entry is meant for this driver. Without it, the driver has all entries that no other one claims.
    claims: Callable[[Entry], bool] | None = None
    # Whether it counts on the server of another driver's entry too, with those keys that it knows. What it finds
    # there is replayed only by recovery_cause. A reading that is `absent` makes no row beside the other driver's.
    also_counts: Callable[[Entry], bool] | None = None
    # Keys that an entry may have and no module takes, and a function that turns them into the modules' options.
    own_keys: Options = field(default_factory=dict)
    translate: Callable[[Entry], Entry] = dict

    set_aside_run: str | None = None  # The run whose backup has the reading's `set_aside`.
