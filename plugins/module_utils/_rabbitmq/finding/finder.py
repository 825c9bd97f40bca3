"""Working out what each queue is for, from consumers, bindings, names and messages."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property, lru_cache

from ..._common.errors import RecoveryError
from ..._queues.options import QueueOptions
from ..moving.session import Session
from ..protocol.errors import QueueUnavailable
from ..server.broker import Counts
from ..server.management import Description
from ..server.routing import OWN_PREFIX
from ..storage.names import queue_lock
from . import names
from .layout import FailureQueue, Layout, WorkQueue
from .sampling import Sample, sample

_MOST_SAMPLES = 50
_LONGEST_UNNAMED_DELAY = 3600  # Seconds. A longer TTL is more likely to be there to get rid of stale work.
_LONGEST_EXPIRY, _LONGEST_EXPIRY_FOR_REPLIES = 300, 3600  # Seconds, of a queue that belongs to one client.


def find_layout(
    session: Session, options: QueueOptions, all_queues: bool, samples: bool, also: Sequence[str] = ()
) -> Layout:
    """With `samples`, a queue that nothing else explains has its first message looked at. `also` are work queues."""
    return _Finder(session, options, all_queues, also).find(samples)


def _is_temporary(name: str, queue: Description) -> bool:
    """Whether its client has declared it to go away with that client. A policy for many queues does not count."""
    expires = queue.arguments.get("expires")
    if queue.auto_delete and (expires or not queue.durable):
        return True
    # Delay queues expire too. So can a work queue, which its producers keep alive by declaring it.
    if not isinstance(expires, int) or "dead-letter-exchange" in queue.arguments or not names.is_for_one_client(name):
        return False
    longest = _LONGEST_EXPIRY_FOR_REPLIES if names.sounds_like_replies(name) else _LONGEST_EXPIRY
    return queue.is_up and expires <= longest * 1000


class _Finder:
    def __init__(self, session: Session, options: QueueOptions, all_queues: bool, also: Sequence[str]) -> None:
        self._session, self._broker, self._mapping = session, session.broker, options.mapping
        self._management = management = session.broker.management
        owners = [owner for owners in self._mapping.values() for owner in owners]
        self._is_whole = all_queues or (options.queues is None and not owners)
        self._typed = list(dict.fromkeys(options.queues if options.queues is not None else owners))
        self._work = {*owners, *also}  # Known to be work queues.
        self._also = list(also)
        self._layout = Layout(is_whole=self._is_whole, routing=management.routing if management else None)
        self._failures: dict[str, FailureQueue] = {}
        self._only_by_name: set[str] = set()
        self._targets = lru_cache(maxsize=None)(self._dead_letter_targets)
        if self._is_whole and not management:
            raise RecoveryError(
                f"AMQP cannot list queues, and {self._broker.no_management}. Name the queues, or give the address of "
                "the management API in management_url, which is recovery_management_url on the command line."
            )

    def find(self, samples: bool) -> Layout:
        layout = self._layout
        self._count()
        for name in (*self._typed, *self._mapping, *self._also):
            self._require(name)
        for name, owners in self._mapping.items():
            self._failures[name] = FailureQueue(name, list(owners), is_named=True)
        self._find_delays()
        self._find_by_name()
        self._find_by_bindings()
        self._find_by_messages(samples)
        layout.all_failures = self._failures
        self._narrow()
        return layout

    def _count(self) -> None:
        layout, broker = self._layout, self._broker
        if self._management:
            wanted = {*self._typed, *self._work, *self._mapping}
            wanted.update(target for name in self._management.queues for target in self._targets(name))
            wanted.update(filter(names.sounds_like_failures, self._management.queues))
            for name, queue in self._management.queues.items():
                if name.startswith(OWN_PREFIX):
                    continue
                if queue.type == "stream" or queue.exclusive or (name not in wanted and _is_temporary(name, queue)):
                    layout.passive[name] = "stream" if queue.type == "stream" else "temporary"
                elif not queue.is_up:
                    layout.unavailable.add(name)
            skipped = {*layout.passive, *layout.unavailable}
            listed = [one for one in self._management.queues if not one.startswith(OWN_PREFIX) and one not in skipped]
            layout.counts = broker.count_all(listed)
            layout.unavailable.update(name for name in listed if name not in layout.counts and broker.exists(name))
        else:
            named = [*self._typed, *self._work, *self._mapping]
            guessed = [one for name in named for one in (*names.guesses(name), *(d.format(name) for d in names.DELAYS))]
            guessed += [
                parent for name in named if names.sounds_like_failures(name) for parent, dummy in names.parents(name)
            ]
            for name in dict.fromkeys([*named, *filter(None, guessed)]):
                self._count_one(name, is_named=name in named)
        for name in layout.counts:
            may_be_locked = not self._management or queue_lock(name) in self._management.queues
            if may_be_locked and self._session.locks.is_taken(queue_lock(name)):
                layout.in_use.add(name)

    def _count_one(self, name: str, is_named: bool) -> None:
        try:
            counts = self._broker.counts(name) if is_named else self._broker.visible_counts(name)
            self._layout.counts.update({name: counts} if counts else {})
        except QueueUnavailable:
            self._layout.unavailable.add(name)

    def _exists(self, name: str) -> bool:
        return name in self._layout.counts or name in self._layout.unavailable

    def _require(self, name: str) -> None:
        if not self._exists(name) and name not in self._layout.passive:
            near = get_close_matches(name, self._layout.counts, 1) if self._management else []
            advice = f"Did you mean {near[0]!r}?" if near else "Check the name and the virtual host."
            raise RecoveryError(f"There is no queue {name!r} at {self._broker.connection.address}. {advice}")

    def _is_unread(self, name: str) -> bool:
        return self._exists(name) and (
            not self._layout.counts.get(name, Counts(0, 0)).consumers or name in self._layout.in_use
        )

    def _dead_letter_targets(self, name: str) -> frozenset[str]:
        described, routing = self._broker.describe(name), self._layout.routing
        exchange = described and described.dead_letter_exchange
        if not described or not routing or not isinstance(exchange, str):
            return frozenset()
        key = described.setting("dead-letter-routing-key")
        keys: Iterable[str | None] = [key] if key is not None else routing.keys_of(name) or [None]
        return frozenset(queue for key in keys for queue in routing.reach(exchange, key).queues if queue != name)

    def _has_ttl(self, name: str) -> bool:
        return self._management is not None and self._broker.traits(name).ttl is not None

    def _find_delays(self) -> None:
        """A queue is a delay if its messages expire, and then go on to a queue that workers read or should read."""
        layout = self._layout
        for name in (*layout.counts, *layout.unavailable):
            parent = names.delayed_for(name)
            if parent and self._exists(parent) and name not in self._mapping and name not in self._targets(parent):
                layout.delays[name] = [parent]
        timed = {name for name in layout.counts if self._may_be_delay(name) and self._has_ttl(name)}
        senders: dict[str, set[str]] = {}
        for name in layout.counts:
            for target in self._targets(name) & timed if name not in timed else ():
                senders.setdefault(target, set()).add(name)
        for name in sorted(timed):
            ends = self._ends(name, timed)
            # What a work queue has sent here is only delayed if it goes back there.
            onward = ends & senders[name] if name in senders else {one for one in ends if self._is_delay_for(name, one)}
            if onward:
                layout.delays[name] = sorted(onward)

    def _may_be_delay(self, name: str) -> bool:
        is_named = name in self._work or name in self._typed or name in self._mapping
        return not is_named and name not in self._layout.delays and self._is_unread(name) and bool(self._targets(name))

    def _ends(self, name: str, timed: set[str]) -> set[str]:
        seen, ahead = {name}, [name]
        while ahead:
            new = self._targets(ahead.pop()) - seen
            seen |= new
            ahead += new & timed
        return {one for one in seen - timed if self._exists(one)}

    def _is_delay_for(self, name: str, target: str) -> bool:
        """A work queue whose workers are down can have a TTL and a dead-letter exchange too, from a policy for all."""
        is_its_own, is_called_one = self._has_own_exchange(name), names.sounds_like_a_delay(name)
        if names.sounds_like_failures(target) or names.sounds_like_failures(name) or target in self._mapping:
            return is_its_own and is_called_one and not self._is_unread(target) and target not in self._mapping
        if is_its_own and is_called_one:
            return True
        if target in self._targets_of_work:
            return False
        is_work = target in self._work or target in self._typed or not self._is_unread(target) or self._targets(target)
        is_short = (self._broker.traits(name).ttl or 0) <= _LONGEST_UNNAMED_DELAY
        return is_called_one or (is_its_own and is_short and bool(is_work))

    def _has_own_exchange(self, name: str) -> bool:
        described = self._broker.describe(name)
        return described is not None and "dead-letter-exchange" in described.arguments

    @cached_property
    def _targets_of_work(self) -> set[str]:
        """Where the dead letters go of queues that have workers, or that only a policy for many queues sends on."""
        return {
            target
            for name in self._layout.counts
            if not self._is_unread(name) or not (self._has_own_exchange(name) or names.sounds_like_a_delay(name))
            for target in self._targets(name)
        }

    def _may_hold_failures(self, name: str) -> bool:
        is_work = name in self._work or self._exists(names.OWN_DEAD_LETTERS.format(name))
        return self._is_unread(name) and not is_work and name not in self._layout.delays

    def _add(self, name: str, owners: Iterable[str]) -> FailureQueue:
        found = self._failures.setdefault(name, FailureQueue(name, []))
        if name not in self._mapping and not found.has_single_owner:
            found.owners += [owner for owner in owners if owner not in found.owners and owner != name]
        return found

    def _find_by_name(self) -> None:
        existing = {*self._layout.counts, *self._layout.unavailable}
        for name in sorted(existing.difference(self._mapping)):
            owner = names.failures_of(name, existing)
            if owner and name == names.OWN_DEAD_LETTERS.format(owner):
                self._failures[name] = FailureQueue(name, [owner], is_named=True, has_single_owner=True, by_name=True)
            elif owner and self._may_hold_failures(name):
                self._add(name, [owner]).by_name = True
                self._only_by_name.add(name)

    def _find_by_bindings(self) -> None:
        existing = sorted({*self._layout.counts, *self._layout.unavailable}.difference(self._layout.delays))
        for name in existing:
            for target in sorted(self._targets(name)):
                # Without a consumer on this one, the other may be a work queue whose workers are down.
                is_sure = not self._is_unread(name) or name in self._work or name in self._typed
                may_be_work = target in self._typed or self._targets(target)
                if self._may_hold_failures(target) and (
                    is_sure or names.sounds_like_failures(target) or not may_be_work
                ):
                    self._add(target, [name])
                    self._only_by_name.discard(target)
        for found in (one for one in self._failures.values() if not one.is_named):
            found.owners = list(dict.fromkeys(self._work_queues_behind(found.owners, {found.name})))

    def _work_queues_behind(self, owners: Sequence[str], seen: set[str]) -> list[str]:
        """What dies in a dead-letter queue is still its work queue's."""
        found = []
        for owner in owners:
            if owner not in self._failures:
                found.append(owner)
            elif owner not in seen:
                found += self._work_queues_behind(self._failures[owner].owners, seen | {owner})
        return found

    def _find_by_messages(self, samples: bool) -> None:
        layout = self._layout
        owners = {owner for found in self._failures.values() for owner in found.owners if found.by_name}
        filled = [name for name, counts in layout.counts.items() if counts.ready and self._may_hold_failures(name)]
        filled.sort(key=lambda name: (not names.sounds_like_failures(name), -layout.counts[name].ready, name))
        budget = _MOST_SAMPLES
        for name in filled:
            is_typed = name in self._typed
            onward = [] if is_typed or name in self._mapping else self._onward_if_it_expires(name)
            is_work = name in owners or self._has_own_exchange(name)
            # Many work queues have names such as payment.failed.
            is_doubtful = name in self._only_by_name or name not in self._failures
            needs_proof = is_doubtful and (is_typed or names.may_be_an_event(name))
            seen = None
            if (
                (onward or (needs_proof if name in self._failures else not is_work))
                and budget
                and (samples or is_typed)
            ):
                is_no_work = bool(onward) or (names.sounds_like_failures(name) and not names.may_be_an_event(name))
                budget, seen = budget - 1, sample(self._session, name, may_reorder=is_no_work)
            if seen and seen.ttl is not None and onward:
                layout.delays[name] = onward
                self._failures.pop(name, None)
            elif seen and self._shows_failure(name, seen):
                self._add(name, [])
            elif needs_proof and (seen or is_typed):
                self._failures.pop(name, None)
            elif needs_proof and name in self._failures:
                self._failures[name].by_name = False  # It counts, but only messages that show a failure are replayed.
            elif names.sounds_like_failures(name) and not is_work:
                self._add(name, [])

    def _onward_if_it_expires(self, name: str) -> list[str]:
        """The work queues that a message with a TTL of its own is waiting for."""
        targets = (target for target in self._targets(name) if not self._is_unread(target))
        return sorted(one for one in targets if name in self._targets(one) or self._is_delay_for(name, one))

    def _shows_failure(self, name: str, seen: Sample) -> bool:
        """A job that comes back for a retry has died too, but in this very queue, or in a delay that leads here."""
        delays = (queue for queue in seen.expired_in if queue in self._layout.delays)
        if name in seen.rejected_in or any(name in self._targets(delay) for delay in delays):
            return False
        at_work = [queue for queue in seen.expired_in if self._exists(queue) and not self._is_unread(queue)]
        return seen.has_error or bool(seen.rejected_in) or (name not in seen.expired_in and bool(at_work))

    def _narrow(self) -> None:
        layout, failures = self._layout, self._failures
        for name in self._typed:
            if name in failures:  # The user has named a dead-letter queue itself, so all that is in it is meant.
                failures[name].is_named = failures[name].is_taken_whole = True
        others = (*layout.counts, *layout.unavailable) if self._is_whole else ()
        for name in (*self._typed, *self._also, *sorted(others)):
            if (
                name not in failures
                and name not in layout.passive
                and (name not in layout.delays or name in self._typed)
            ):
                layout.queues[name] = WorkQueue(name)
        for name, onward in layout.delays.items():
            if len(onward) == 1 and onward[0] in layout.queues and name not in layout.queues:
                layout.queues[onward[0]].delays.append(name)
        for name, found in sorted(failures.items()):
            ours = [owner for owner in found.owners if owner in layout.queues]
            if ours or name in self._typed or self._is_whole or not found.owners:
                layout.failures[name] = found
            for owner in ours:
                layout.queues[owner].failures.append(name)
        streams = {name for name, kind in layout.passive.items() if kind == "stream"}
        for queue in layout.queues.values() if streams else ():
            queue.streams = sorted(self._targets(queue.name) & streams)
