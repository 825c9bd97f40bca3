"""Read a RabbitMQ broker for the survey. It looks at messages only if asked for samples, groups or a filter."""

from __future__ import annotations

import socket
from collections.abc import Mapping
from typing import Any

from .._common.errors import RecoveryError
from .._rabbitmq.address import Address
from .._rabbitmq.backup import UNCERTAIN, backup_queue
from .._rabbitmq.broker import Broker
from .._rabbitmq.filters import Filters, resolve_times
from .._rabbitmq.follow_up import follow_up
from .._rabbitmq.info import Survey
from .._rabbitmq.options import FILTERS, connection_options, filter_options, info_options, replay_options
from .._rabbitmq.peek import CannotPeek
from .._rabbitmq.replay import replay
from .broker_causes import NOT_LOOKED_AT, add_unmapped, describe_causes
from .entries import SHOW_PAYLOADS, Entry, only, validated
from .queues import FollowUp, QueueReading, QueuesReading
from .reading import Reading

Facts = Mapping[str, Any]  # A part of the result of `rabbitmq_info`.
_NARROWING = (*FILTERS, "max_replays", "patch")
_ANSWER_SECONDS = 15  # One silent broker must not stall the survey of the whole fleet.
_SAME_MACHINE = ("localhost", "127.0.0.1", "::1")


def read(entry: Entry) -> list[Reading]:
    shows = SHOW_PAYLOADS in entry
    entry = {"timeout": _ANSWER_SECONDS, "samples": int(shows), **entry, "payloads": shows}
    params = validated(entry, {**connection_options(), **info_options()})
    params.update({"all_queues": True} if validated(entry, {"all_queues": {"type": "bool"}})["all_queues"] else {})
    address = Address.of(params)
    reading = QueuesReading(address=f"{address.endpoint}/{address.vhost.removeprefix('/')}")
    try:
        if "receipts" in entry:
            reading.follow_up = FollowUp()
            for receipt in entry["receipts"]:
                reading.follow_up.add(FollowUp(**follow_up(params, receipt)._asdict()))
        else:
            _read_queues(reading, entry, params, address)
    except RecoveryError as error:
        return [QueuesReading(error=str(error), address=reading.address)]
    return [reading]


def _read_queues(reading: QueuesReading, entry: Entry, params: Entry, address: Address) -> None:
    narrowing = validated(entry, filter_options())
    with Broker(params) as broker:
        survey = Survey(broker, params, Filters(narrowing, resolve_times(narrowing)))
        info = survey.result()
        # AMQP cannot list backups, but it can ask for one.
        if entry.get("backup") and broker.counts(backup_queue(entry["backup"])):
            reading.backups = [entry["backup"]]
    # A cluster's name is not unique. Two names for one broker count it twice, which hides nothing.
    machine = socket.gethostname() if address.host in _SAME_MACHINE else ""
    reading.instance = f"{info['broker']['cluster_name']} {machine} {reading.address}"
    reading.notes = [note for note in info["warnings"] if not note.endswith(tuple(info["unseen"]))] + info["unseen"]
    for name, facts in info["queues"].items():
        queue = reading.queues[name] = _queue(facts)
        if only(entry, *_NARROWING) and facts["dead_letter_queues"] and info["failed_jobs"]:
            reading.notes += _apply_filters(queue, name, entry)
        describe_causes(queue, survey.summaries[name], entry)
        add_unmapped(queue, facts["unmapped"])
        if facts["dead_expire_from"]:
            reading.notes.append(f"the first dead letters of {name} can expire at {facts['dead_expire_from']}")
    reading.add_up(reading.queues)
    if NOT_LOOKED_AT in reading.causes and not survey.looks:
        reading.notes.append("to see why they died, add `-e recovery_payloads=true`, or `samples: 1` to the entry")
    for problem in info["problems"]:
        (reading.faults if problem["kind"] == "in_use" else reading.notes).append(problem["detail"])
    reading.faults += [f"RabbitMQ blocks all publishers: it is {alarm}" for alarm in info["alarms"] or ()]
    if info["uncertain"]:
        reading.faults.append(
            f"{info['uncertain']} messages of an interrupted batch are set aside. Find out whether they ran, and "
            f"then restore or discard them with rabbitmq_restore and `run_id: {UNCERTAIN}`"
        )


def _queue(facts: Facts) -> QueueReading:
    dead, active = facts["dead"] - sum(facts["unmapped"].values()), facts["active"] + facts["delayed"]
    return QueueReading(
        backlog=dead,
        oldest=facts["oldest_dead"],
        replayable=dead,
        waiting=active + (facts["held"] or 0),
        active=active,
        archived=dead,
    )


def _apply_filters(queue: QueueReading, name: str, entry: Entry) -> list[str]:
    """Count by a dry run of the replay, so that the survey and recover agree. Returns notes."""
    given = only(entry, *connection_options(), *_NARROWING, "dead_letters", "destination")
    try:
        plan = replay(validated({**given, "queues": [name]}, {**connection_options(), **replay_options()}), True)
    except CannotPeek as error:
        return [f"{name}: counted without the entry's filters. {error}"]
    queue.left_out = {why: count for why, count in plan["excluded"].items() if why != "other_queue"}
    queue.replayable = plan["replayed"]
    queue.backlog = queue.replayable + sum(queue.left_out.values())
    return []
