"""Read a RabbitMQ broker for the survey. It looks at messages only if the entry has samples, group_by or a filter."""

from __future__ import annotations

import socket
from collections import Counter
from collections.abc import Mapping
from typing import Any

from .._common.errors import RecoveryError
from .._rabbitmq.address import Address
from .._rabbitmq.backup import UNCERTAIN, backup_queue
from .._rabbitmq.broker import Broker
from .._rabbitmq.follow_up import follow_up
from .._rabbitmq.info import describe
from .._rabbitmq.options import FILTERS, connection_options, info_options, replay_options
from .._rabbitmq.peek import CannotPeek
from .._rabbitmq.replay import replay
from .entries import Entry, only, validated
from .queues import Failure, FollowUp, QueueReading, QueuesReading
from .reading import Reading

Facts = Mapping[str, Any]  # A part of the result of `rabbitmq_info`.
_NARROWING = (*FILTERS, "max_replays", "patch")
_ANSWER_SECONDS = 15  # One silent broker must not stall the survey of the whole fleet.
_SAME_MACHINE = ("localhost", "127.0.0.1", "::1")


def read(entry: Entry) -> list[Reading]:
    entry = {"timeout": _ANSWER_SECONDS, **entry}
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
    info = describe(params)
    # A cluster's name is not unique. Two names for one broker count it twice, which hides nothing.
    machine = socket.gethostname() if address.host in _SAME_MACHINE else ""
    reading.instance = f"{info['broker']['cluster_name']} {machine} {reading.address}"
    reading.notes = [note for note in info["warnings"] if not note.endswith(tuple(info["unseen"]))] + info["unseen"]
    reading.queues = {name: _queue(facts, "group_by" in entry) for name, facts in info["queues"].items()}
    if only(entry, *_NARROWING):
        _apply_filters(reading, entry, info)
    reading.add_up(reading.queues)
    for problem in info["problems"]:
        (reading.faults if problem["kind"] == "in_use" else reading.notes).append(problem["detail"])
    reading.faults += [f"RabbitMQ blocks all publishers: it is {alarm}" for alarm in info["alarms"] or ()]
    if info["uncertain"]:
        reading.faults.append(
            f"{info['uncertain']} messages of an interrupted batch are set aside. Find out whether they ran, and "
            f"then restore or discard them with rabbitmq_restore and `run_id: {UNCERTAIN}`"
        )
    if entry.get("backup"):  # AMQP cannot list backups, but it can ask for one.
        with Broker(params) as broker:
            reading.backups = [entry["backup"]] if broker.counts(backup_queue(entry["backup"])) else []


def _queue(facts: Facts, grouped: bool) -> QueueReading:
    causes: Counter[str] = Counter()
    if grouped:
        field, counts = next(iter(facts["groups"].items()))
        causes.update({f"{field}: {value}": count for value, count in counts.items()})
    for one in () if grouped else facts["causes"]:
        causes[f"failed with: {one['cause']}" if one["cause"] else "failed, with no error recorded"] += one["count"]
    causes["dead letters that were not looked at"] += facts["dead"] - sum(causes.values())
    return QueueReading(
        backlog=facts["dead"],
        oldest=facts["oldest_dead"],
        replayable=facts["dead"],
        waiting=facts["active"] + facts["delayed"] + (facts["held"] or 0),
        causes=dict(+causes),
        failures=[
            Failure(one["cause"], one["count"], one["first"], one["last"]) for one in facts["causes"] if one["cause"]
        ],
        active=facts["active"] + facts["delayed"],
        archived=facts["dead"],
    )


def _apply_filters(reading: QueuesReading, entry: Entry, info: Facts) -> None:
    """Count by a dry run of the replay, so that the survey and recover agree."""
    options = {**connection_options(), **replay_options()}
    given = only(entry, *connection_options(), *_NARROWING, "dead_letters")
    for name, queue in reading.queues.items():
        if not info["queues"][name]["dead_letter_queues"] or not info["failed_jobs"]:
            continue
        try:
            plan = replay(validated({**given, "queues": [name]}, options), True)
        except CannotPeek as error:
            reading.notes.append(f"{name}: counted without the entry's filters. {error}")
            continue
        queue.left_out = {why: count for why, count in plan["excluded"].items() if why != "other_queue"}
        queue.replayable = plan["replayed"]
        selected = queue.replayable + sum(queue.left_out.values())
        if selected != queue.backlog:
            queue.causes, queue.failures = {"dead letters that the entry selects": selected} if selected else {}, []
        queue.backlog = selected
