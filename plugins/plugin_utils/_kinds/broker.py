"""RabbitMQ brokers: dead letters, and the live queues that they belong to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ...module_utils._common.errors import RecoveryError
from ...module_utils._common.text import some
from ...module_utils._rabbitmq.layout import dead_letter_mapping
from ...module_utils._rabbitmq.options import FILTERS, connection_options, flush_options, info_options, replay_options
from ...module_utils._survey.entries import Entry, only, without
from ...module_utils._survey.queues import QueuesReading
from .._run.commands import Advice, Commands
from .._run.entry_checks import Options
from .._run.settings import as_list
from .._run.state import Store
from .queues import QUEUES, RUN_ON, Flushing, QueueKind, Replay

_CONNECTION = {**connection_options(), **RUN_ON}
_SURVEY_KEYS = ("samples", "group_by", "scan_limit")
_SELECTION = (*FILTERS, "dead_letters", "destination", "patch", "reset_retries", "max_replays")


class BrokerKind(QueueKind[QueuesReading]):
    name = "broker"
    variable = "recovery_brokers"
    column = "DEAD"
    tags = ("brokers", "rabbitmq")
    secret_keys = ("login_password",)
    section = "brokers"
    reading_type = QueuesReading
    shortcuts = ("recovery_amqp_url", QUEUES)
    address_key = "url"
    replay_module = "rabbitmq_replay"
    flushing = Flushing("rabbitmq_flush", "rabbitmq_restore", ("flushed_active", "flushed_dead"))

    def listed(self) -> list[Entry]:
        settings = self.step.settings
        if settings.is_set(self.shortcuts[0]) and not settings.get(QUEUES):
            raise RecoveryError(f"AMQP cannot list queues, so {self.shortcuts[0]} needs `-e {QUEUES}=orders,mail`.")
        return super().listed()

    def entry_options(self) -> Options:
        return {**_CONNECTION, **replay_options(), **only(info_options(), *_SURVEY_KEYS)}

    def flush_options(self) -> Options:
        fixed = ("queues", "all_queues", "dead_letters", "target", "backup", "run_id", "reason", "operator")
        return without(flush_options(), *fixed)

    def checked(self, entry: Entry, where: str) -> Entry:
        entry = dict(super().checked(entry, where))
        for name, option in self.entry_options().items():
            for alias in only(entry, *option.get("aliases", ())):
                entry.setdefault(name, entry.pop(alias))
        mapping = dead_letter_mapping({"dead_letters": entry.get("dead_letters")})
        if "queues" in entry or (mapping and not entry.get("all_queues")):
            listed = set(as_list(entry.get("queues", [])))
            # No dead-letter queue that the entry names may go uncounted.
            entry["queues"] = sorted(
                listed.union(*(owners for owners in mapping.values() if listed.isdisjoint(owners)))
            )
        return entry

    def connection(self, entry: Entry) -> Entry:
        return only(entry, *_CONNECTION)

    def selection(self, entry: Entry) -> Entry:
        return only(entry, *_SELECTION)

    def flush_layout(self, entry: Entry) -> Entry:
        return only(entry, "dead_letters")

    def to_flush(self, entry: Entry, queues: Sequence[str]) -> Entry | None:
        found = {**self.connection(entry), **self.flush_layout(entry), "samples": 0}
        if "queues" in entry:
            listed = sorted(set(entry["queues"]).intersection(queues))
            return {**found, "queues": listed} if listed else None
        return {**found, "all_queues": True} if "management_url" in entry else {**found, "queues": list(queues)}

    def to_restore(self, entry: Entry) -> Entry:
        return {**super().to_restore(entry), "backup": self.step.settings.text("recovery_flush_undo")}

    def replays(self, store: Store[QueuesReading]) -> list[Replay]:
        entry = self.entries[store.index]
        if store.own_parts is not None:
            entry = {**without(entry, "all_queues"), "queues": store.own_parts}
        options = {"track": True, **only(entry, *replay_options(), *_CONNECTION)}
        return [Replay(options, only(entry, *_SELECTION, "queues", "all_queues"))]

    def advise(self, host: str, store: Store[QueuesReading], commands: Commands) -> Iterator[Advice]:
        yield from super().advise(host, store, commands)
        mapping = {dead: name for name, queue in store.latest.queues.items() for dead in queue.unmapped}
        # The command's mapping would take the place of the entry's own, which can also name its queues.
        if mapping and "dead_letters" not in store.entry_keys:
            why = f"Recover {store.name}, and move the dead letters in {some(list(mapping), 3)} back too"
            yield Advice("dead_letters", why, [self.replay_alone(host, store, commands, dead_letters=mapping)])
