"""The floor of the search for concurrent enqueues, against a model of producers that commit in any order."""

from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.outage.recovery.plugins.module_utils._pgmq.moving.concurrent_enqueues import Watch

# A look has two steps, and producers can act between them.
STEPS = st.lists(
    st.tuples(st.sampled_from(["draw", "commit", "roll back", "look", "look"]), st.integers(0, 5)), max_size=80
)


@given(STEPS)
def test_every_committed_id_is_seen(steps):
    watch, drawn, running = Watch(queue=None), 0, None
    open_ids, committed, seen = [], set(), set()
    for action, which in [*steps, *[("look", 0)] * 3]:
        if action == "draw":
            drawn += 1
            open_ids.append(drawn)
        elif action == "look" and running is None:
            running = set(map(str, open_ids))
        elif action == "look":
            above = {each for each in committed if each > watch.floor.msg_id}
            seen |= above
            watch.advance(None, running, len(above), max(above, default=None))
            running = None
            assert seen == committed
        elif open_ids:
            ended = open_ids.pop(which % len(open_ids))
            committed |= {ended} if action == "commit" else set()


def test_the_floor_rises_past_a_gap_once_its_writer_has_ended():
    watch = Watch(queue=None)
    watch.advance(None, set(), 2, 3)
    watch.advance(None, {"slow"}, 2, 3)
    assert watch.floor.msg_id < 1
    watch.advance(None, {"another"}, 2, 3)
    assert watch.floor.msg_id == 3
    watch.advance(None, {"another"}, 2, 5)
    assert watch.floor.msg_id == 5
