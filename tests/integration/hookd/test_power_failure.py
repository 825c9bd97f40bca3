"""The power fails at each moment of hookd's work. Each disk that this could leave becomes a route of one new hookd."""

import asyncio
import multiprocessing
import warnings
from collections import Counter
from contextlib import suppress
from itertools import groupby

import pytest

from ansible_collections.outage.recovery.hookd.config import parse_config
from ansible_collections.outage.recovery.hookd.daemon import serve
from ansible_collections.outage.recovery.hookd.schema import read_yaml
from ansible_collections.outage.recovery.plugins.module_utils._hookd.info import describe_hookd
from tests.support.crash import run_forked
from tests.support.hookd import Hookd
from tests.support.power_loss import Recording
from tests.support.stores import read_ledger
from tests.support.waiting import wait_for

# The last two are large enough for files of their own.
BODIES = {"small": b"\xff small", "large": b"large" * 14_000, "bad": b"bad" * 22_000}
NAMES = {body: name for name, body in BODIES.items()}
HOLD = "held-by.test"
WITHOUT_MEANING = (HOLD, "ledger.lock", ".ledger.writing", "progress")
# Each sync that the promise rests on, by what it is a sync of, and what goes wrong without it.
SYNCS = {
    "journal/*.jsonl": "lost",
    "journal": "lost",
    "bodies/*": "lost",
    "bodies": "lost",
    "journal/quarantine/*": "lost",
    "recent-ids": "forgotten",
}
SYNCS_IN_ORDER = {**SYNCS, "*ledger*": "repeated", "journal/*.claim-*": "repeated"}


def post(hookd, route, name):
    assert hookd.post(f"/{route}", BODIES[name], {"X-GitHub-Delivery": name}) == 200


def is_drained(route):
    return not any(route.glob("journal/*.jsonl*"))


def record(home, receiver, route):
    """Three hooks are accepted and then delivered. The world is the events so far, such as `acknowledged small`."""
    hookd, events = Hookd(home, {"first": route("first")}), home / "events"
    (hookd.state / "first").mkdir(parents=True)
    (hookd.state / "first" / HOLD).touch()
    events.touch()

    def note(*words):
        with events.open("a") as log:
            print(*words, file=log)

    def answer(request):
        note("arrived", NAMES[request.raw])
        return 400 if request.raw == BODIES["bad"] else 200, {}

    def answers():
        with suppress(OSError):
            return hookd.request("GET", "/_hookd/health")

    def run():
        hookd.write_config()
        config = parse_config(read_yaml(hookd.file))
        daemon = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(serve(config)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # The child takes no lock of the test's threads.
            daemon.start()
        try:
            wait_for(answers)
            for name in BODIES:
                post(hookd, "first", name)
                note("acknowledged", name)
            (hookd.state / "first" / HOLD).unlink()
            wait_for(lambda: is_drained(hookd.state / "first"))
        finally:
            daemon.terminate()
            daemon.join()

    receiver.reply = answer
    return Recording(hookd.state / "first", lambda: tuple(events.read_text().splitlines()), run)


def distinct(losses):
    kept = (
        loss._replace(files=tuple(file for file in loss.files if file[0].name not in WITHOUT_MEANING), acknowledged=0)
        for loss in losses
    )
    return list(dict.fromkeys(kept))


def first_and_last(losses):
    """Of those between one arrival and the next. That is enough to show a fault."""
    groups = [list(group) for world, group in groupby(losses, lambda loss: loss.world) if len(world) >= len(BODIES)]
    return [loss for group in groups for loss in (group[0], group[-1])]


def faults_after(losses, home, receiver, route):
    """hookd starts on each disk and drains it. Then the senders repeat every hook."""
    routes = {f"disk{number}": loss for number, loss in enumerate(losses)}
    hookd = Hookd(home, {name: route(name) for name in routes})
    hookd.state.mkdir(parents=True)
    for name, loss in routes.items():
        loss.rebuild(hookd.state / name)
    name_of = {request.headers["Idempotency-Key"]: NAMES[request.raw] for request in receiver.requests}
    receiver.reply = lambda request: (400 if request.raw == BODIES["bad"] else 200, {})

    def arrivals(name):
        before = [event.split()[1] for event in routes[name].world if event.startswith("arrived")]
        return Counter(before + [NAMES.get(request.raw) for request in receiver.requests if request.path == f"/{name}"])

    def drain():
        for name in routes:
            wait_for(lambda name=name: is_drained(hookd.state / name))

    for name in routes:  # An operator looks up what is in doubt in the receiver's log.
        ledger = hookd.state / name / "ledger"
        records = read_ledger(ledger) if ledger.exists() else {}
        for record_id in (one for one, state in records.items() if state.startswith("dispatching")):
            arrived = name_of[record_id] != "bad" and arrivals(name)[name_of[record_id]]
            decision = {"resolution": "delivered" if arrived else "requeue", "reason": "the receiver's log"}
            assert not run_forked("ledger_resolve", path=ledger, ids=[record_id], **decision)["failed"]

    faults = {loss: set() for loss in losses}
    with hookd:
        drain()
        seen = describe_hookd(str(hookd.state), samples=5, payloads=True)["routes"]
        owed = {name: {one for one in BODIES if f"acknowledged {one}" in loss.world} for name, loss in routes.items()}
        for name, loss in routes.items():
            kept = {"bad" for one in seen[name]["samples"]["quarantined"] if one["bytes"] == len(BODIES["bad"])}
            if owed[name] - (set(arrivals(name)) - {"bad"}) - kept:
                faults[loss].add("lost")
            for one in BODIES:
                post(hookd, name, one)
        drain()
        metrics = hookd.metrics()
    for name, loss in routes.items():
        if metrics[f'hookd_repeats_total{{route="{name}"}}'] < len(owed[name] - {"bad"}):  # That was rejected.
            faults[loss].add("forgotten")
        if not seen[name]["idempotent"] and (arrivals(name)["small"], arrivals(name)["large"]) != (1, 1):
            faults[loss].add("repeated")
    return faults


@pytest.mark.parametrize("idempotent", [False, True], ids=["in order", "idempotent"])
def test_nothing_that_was_acknowledged_is_lost_and_that_takes_every_sync(tmp_path, receiver, idempotent):
    def route(name):
        return {
            "mode": "webhook",
            "idempotent": idempotent,
            "receiver": {"type": "http", "url": f"{receiver.url}/{name}"},
        }

    recording = record(tmp_path, receiver, route)
    sound, syncs = distinct(recording.losses()), SYNCS if idempotent else SYNCS_IN_ORDER
    unsound = {sync: first_and_last(distinct(recording.losses(sync, worst_only=True))) for sync in syncs}
    every = list(dict.fromkeys([*sound, *(loss for losses in unsound.values() for loss in losses)]))
    faults = faults_after(every, tmp_path / "after", receiver, route)
    assert not [(loss, faults[loss]) for loss in sound if faults[loss]]
    for sync, fault in syncs.items():
        assert any(fault in faults[loss] for loss in unsound[sync]), sync
