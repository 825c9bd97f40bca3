"""RabbitMQ brokers: dead letters, and the live queues that they belong to."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from ...module_utils._common.text import some
from ...module_utils._queues.options import FILTERS, PlanOptions, QueueOptions
from ...module_utils._rabbitmq.options import RabbitmqFlush, RabbitmqInfo, RabbitmqReplay, Server
from ...module_utils._rabbitmq.storage.names import UNCERTAIN
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.queues import QueueReading, QueuesReading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.settings import as_list
from .._run.state import Store
from .._text import counted
from .queues import QUEUES, RUN_ON, Flushing, FlushRequest, QueueKind, Replay

Broker = Store[QueuesReading]
_CONNECTION = {**Server.spec(), **RUN_ON}
_SURVEY_KEYS = ("samples", "scan_limit", "stalled_after")
_SELECTION = (*FILTERS, *PlanOptions.spec(), "dead_letters", "header_patch", "reset_retries")
_MANAGEMENT = "recovery_management_url"
_MOST_CAUSES = 10  # That get advice. The report has the commands of all.


class BrokerKind(QueueKind[QueuesReading]):
    name = "broker"
    variable = "recovery_brokers"
    column = "DEAD"
    tags = ("brokers", "rabbitmq")
    secret_keys = ("login_password",)
    section = "brokers"
    reading_type = QueuesReading
    shortcuts = ("recovery_amqp_url", QUEUES, _MANAGEMENT)
    address_key = "url"
    replay_module = "rabbitmq_replay"
    flushing = Flushing("rabbitmq_flush", "rabbitmq_restore", ("flushed_active", "flushed_dead"))

    def listed(self) -> list[Entry]:
        entries = super().listed()
        if self._has_shortcut and (url := self.step.settings.text(_MANAGEMENT)):
            entries[-1]["management_url"] = url
        return [
            entry if only(entry, "queues", "queue", "dead_letters") else {"all_queues": True, **entry}
            for entry in entries
        ]

    def entry_options(self) -> Options:
        return {**_CONNECTION, **RabbitmqReplay.spec(), **only(RabbitmqInfo.spec(), *_SURVEY_KEYS)}

    def flush_options(self) -> Options:
        fixed = ("queues", "all_queues", "dead_letters", "target", "backup", "run_id", "reason", "operator")
        return without(RabbitmqFlush.spec(), *fixed, *_CONNECTION)

    def checked(self, entry: Entry, where: str) -> Entry:
        entry = dict(super().checked(entry, where))
        for name, option in self.entry_options().items():
            for alias in only(entry, *option.get("aliases", ())):
                entry.setdefault(name, entry.pop(alias))
        mapping = QueueOptions(dead_letters=entry.get("dead_letters")).mapping
        if "queues" in entry or (mapping and not entry.get("all_queues")):
            listed = set(as_list(entry.get("queues", [])))
            # No dead-letter queue that the entry names may go uncounted.
            more = (owners for name, owners in mapping.items() if listed.isdisjoint((name, *owners)))
            entry = {**without(entry, "all_queues"), "queues": sorted(listed.union(*more))}
        return entry if "queues" in entry else {"all_queues": True, **entry}

    def identify(self, index: int, entry: Entry, reading: QueuesReading) -> Broker:
        store = super().identify(index, entry, reading)
        # The options of one run must not change the name by which its command selects the store.
        store.name = self.store_name(
            index, reading, self.checked(self.listed()[index], "").get("queues", ["all queues"])
        )
        store.mapping = entry.get("dead_letters", {})
        if self._has_shortcut and index == max(self.entries) and "management_url" in entry:
            store.connection["management_url"] = _MANAGEMENT
        return store

    def connection(self, entry: Entry) -> Entry:
        return only(entry, *_CONNECTION)

    def selection(self, entry: Entry) -> Entry:
        return only(entry, *_SELECTION)

    def flush_layout(self, entry: Entry) -> Entry:
        return only(entry, "dead_letters")

    def to_flush(self, entry: Entry, queues: Sequence[str]) -> Entry | None:
        found = {**self.connection(entry), "dead_letters": {}, **self.flush_layout(entry), "scan_limit": 0}
        return {**found, **only(entry, "queues")} if "queues" in entry else {**found, "all_queues": True}

    def seen_by_flush(self, reading: QueuesReading, request: FlushRequest | None) -> QueuesReading:
        seen = super().seen_by_flush(reading, request)
        named = only(reading.dead_letter_queues, *request.queues) if request else {}
        for name, length in named.items():
            seen.queues[name] = QueueReading()
            seen.backlog += length if request and request.target != "active-only" else 0
        if request and request.target != "active-only":
            found = {name for queue in seen.queues.values() for name in queue.unmapped}.difference(named)
            seen.dead_letter_queues = only(reading.dead_letter_queues, *found)
        return seen

    def left_by_flush(self, store: Broker) -> dict[str, int]:
        return store.before.dead_letter_queues

    def to_restore(self, entry: Entry) -> Entry:
        return {**super().to_restore(entry), "backup": self.step.settings.text("recovery_flush_undo")}

    def replays(self, store: Broker) -> list[Replay]:
        entry = self.entries[store.index]
        if store.own_parts is not None:
            entry = {**without(entry, "all_queues"), "queues": store.own_parts}
        options = {"track": True, **only(entry, *RabbitmqReplay.spec(), *_CONNECTION)}
        return [Replay(options, only(entry, *_SELECTION, "queues", "all_queues"))]

    def advise(self, host: str, store: Broker, commands: Commands) -> Iterator[Advice]:
        reading = store.latest
        if reading.set_aside:
            for state, why in (
                ("discarded", "If the workers' log shows that they ran"),
                ("restored", "If they did not"),
            ):
                restore = commands.module_on(
                    host, store, "outage.recovery.rabbitmq_restore", run_id=UNCERTAIN, state=state
                )
                what = f"{counted(reading.set_aside, 'message')} of {store.name} are set aside"
                yield Advice(f"set_aside_{state}", f"{what}. {why}, have them {state}", [restore], first=True)
        yield from super().advise(host, store, commands)
        for source in sorted({source for queue in reading.queues.values() for source in queue.unmapped}):
            why = f"Recover {store.name}, and move the dead letters in {some([source])} back too"
            yield Advice("dead_letters", why, [self.replay_alone(host, store, commands, **_naming(store, [source]))])

    def advise_on_causes(self, host: str, store: Broker, commands: Commands) -> Iterator[Advice]:
        causes, details = store.latest.causes, store.latest.details
        for label in sorted(causes, key=lambda label: (-causes[label], label))[
            : _MOST_CAUSES if len(causes) > 1 else 0
        ]:
            if details[label].selects is not None:
                why = f"Replay only the {counted(causes[label], 'job')} of {store.name} with the cause: {label}"
                yield Advice("replay_cause", why, self.replay_cause([host], store, details[label], commands), last=True)


def _naming(store: Broker, sources: Collection[str]) -> Entry:
    """The entry's mapping, with these dead-letter queues added for all work queues whose failures they hold."""
    mapping = dict(store.mapping)
    for source in sources:
        owners = sorted(
            name for name, queue in store.latest.queues.items() if source in queue.unmapped and name != source
        )
        mapping.update({source: owners if owners[1:] else owners[0]} if owners else {})
    return {"dead_letters": mapping} if sources else {}
