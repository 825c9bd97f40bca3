"""rabbitmq_flush: remove messages from work queues, from their delays and from their dead letters."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from .._queues.jobs.filters import Filters, resolve_times
from .._queues.runs.run import identity_of, new_run_id
from .finding.finder import find_layout
from .finding.layout import FailureQueue
from .finding.names import delayed_for
from .moving.headroom import Headroom
from .moving.scan import NEWER, NOT_SELECTED, Decision, Rules
from .moving.sender import Take
from .moving.session import Session
from .moving.transfer import BrokerTransfer, Request, Source
from .options import RabbitmqFlush
from .protocol.delivery import Delivery
from .warnings import about_unnamed


class Flush(BrokerTransfer):
    def __init__(self, session: Session, options: RabbitmqFlush, check_mode: bool) -> None:
        request = Request(
            run_id=options.run_id or (new_run_id("flush") if options.backup else None),
            is_named=options.run_id is not None,
            identity=identity_of(options),
            times=resolve_times(options),
            keeps_backup=options.backup,
        )
        super().__init__(session, options, request, Headroom(session), check_mode)
        self._options = options
        self._layout = layout = find_layout(
            session, options, options.all_queues, samples=bool(options.cause_ids or options.all_queues)
        )
        # A queue that only looks like a delay is not emptied along with one that was named.
        delays = [name for queue in layout.queues.values() for name in queue.delays if delayed_for(name)]
        live = list(dict.fromkeys([*layout.queues, *(layout.delays if layout.is_whole else delays)]))
        self._active = [] if options.target == "dead-only" or request.times or options.cause_ids else live
        self._dead = [one for one in layout.failures.values() if one.is_named or options.cause_ids]
        self._dead = [] if options.target == "active-only" else self._dead
        self._held: int | None = 0

    def sources(self) -> Sequence[Source]:
        options, layout = self._options, self._layout
        filters = Filters(options, self.record.times)
        if options.target != "active-only" and not options.cause_ids:
            self.warnings += about_unnamed(layout, expects_some=not (options.all_queues or self._active))
        if options.backup:
            self.require_logs("a backup", "")
        sources = []
        for name, failures in [*((name, None) for name in self._active), *((one.name, one) for one in self._dead)]:
            is_shared = failures is not None and not (
                failures.has_single_owner or failures.is_taken_whole or layout.is_whole
            )
            is_selective = bool(filters) or is_shared
            # A purge publishes nothing, and so works under an alarm.
            is_plain = not options.backup and (options.run_id, options.limit, options.rate) == (None, None, None)
            rules = partial(self._rules, failures, filters, is_shared)
            sources.append(
                Source(
                    name,
                    rules,
                    is_selective,
                    bool(filters),
                    is_purged=is_plain and not is_selective,
                    is_live=not failures,
                )
            )
        self._count_held([source.queue for source in sources])
        return [] if filters.selects_nothing else sources

    def own_result(self) -> dict[str, Any]:
        return {**super().own_result(), "held": self._held}

    def _rules(self, failures: FailureQueue | None, filters: Filters, is_shared: bool, sends: bool) -> Rules:
        layout, take = self._layout, Take()

        def decide(message: Delivery) -> Decision:
            if not (filters or is_shared or self.resumed):
                return take
            letter = self.session.read(message)
            if failures and self.resumed and (letter.failed_at or 0) >= self.record.started + 1:
                return NEWER
            if not filters.accept(letter):
                return NOT_SELECTED
            if failures and is_shared:
                origin = layout.origin(letter, failures).queue
                if not all(layout.is_ours(one, failures) for one in ([origin] if origin else failures.owners)):
                    return "other_queue" if origin else "no_origin"
            return take

        return Rules(decide)

    def _count_held(self, queues: list[str]) -> None:
        for queue in queues:
            if (
                self._layout.counts.get(queue, (0, 0))[1]
                and queue not in self._layout.in_use
                and self._held is not None
            ):
                known = self.broker.statistics(queue)
                self._held = self._held + known.unacknowledged if known else None
        if self._held != 0:
            unseen = "may hold messages, which only the management API counts"
            self.warnings.append(
                f"Workers {unseen if self._held is None else f'hold {self._held} messages'}. A flush leaves those, and "
                "workers hold all delayed jobs. To flush them too, stop the workers and flush again."
            )
