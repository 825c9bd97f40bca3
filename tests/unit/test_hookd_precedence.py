from contextlib import suppress

import pytest

from ansible_collections.outage.recovery.hookd import precedence

STEP = 0.001


class Clocks:
    """Stands in for the module `time`."""

    wall = accepting = delivering = 0.0

    def monotonic(self):
        return self.wall

    def process_time(self):
        return self.accepting + self.delivering

    def pthread_getcpuclockid(self, thread):
        return 0

    def clock_gettime(self, clock):
        return self.accepting


@pytest.mark.parametrize(
    ("accepting", "cost", "least", "most"),
    [
        pytest.param(0.3, 0.7, 1, 1, id="accepting leaves room"),
        pytest.param(0.9, 0.5, 0.14, 0.18, id="both want the interpreter"),
        pytest.param(0.9, 0.05, 1, 1, id="delivery mostly waits for its receiver"),
        pytest.param(0.9, 100, 0.03, 0.05, id="other work is taken for delivery"),
    ],
)
def test_the_part_of_the_time_in_which_delivery_may_work(monkeypatch, accepting, cost, least, most):
    clocks = Clocks()
    monkeypatch.setattr(precedence, "time", clocks)
    shared = precedence.Precedence()
    shared.count_as_accepting()
    working = []
    while clocks.wall < 20:
        working.append(not shared.delay())
        clocks.wall += STEP
        clocks.accepting += STEP * accepting
        clocks.delivering += STEP * cost * working[-1]
    assert least <= sum(working) / len(working) <= most


@pytest.mark.parametrize(
    ("load", "least", "most"),
    [
        pytest.param(0, 0.75, 1, id="no hooks"),
        pytest.param(0.2, 0.4, 0.75, id="some hooks"),
        pytest.param(0.9, 0, 0.002, id="a burst that begins while the work runs"),
    ],
)
def test_the_part_of_the_time_that_is_spare(monkeypatch, load, least, most):
    clocks = Clocks()

    def pass_time(seconds, share_for_hooks=1):
        """Hooks that get too little of the interpreter wait, and are accepted later."""
        clocks.wall += seconds
        arrived = load * max(clocks.wall - 0.01, 0)
        clocks.accepting = min(arrived, clocks.accepting + seconds * share_for_hooks)

    clocks.sleep = pass_time
    monkeypatch.setattr(precedence, "time", clocks)
    shared = precedence.Precedence()
    shared.count_as_accepting()
    spare_time, worked = precedence.SpareTime(shared), 0
    while clocks.wall < 20:
        with suppress(precedence.NoSpareTime):
            spare_time.give_way()
            pass_time(STEP, share_for_hooks=0.03)
            worked += STEP
    assert least <= worked / clocks.wall <= most
