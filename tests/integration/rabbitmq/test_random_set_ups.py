"""`make chaos` draws hundreds more."""

import pytest

from tests.support.set_ups import SetUp, check


@pytest.mark.parametrize(
    ("vhost", "seed"), [("3" if seed % 3 == 0 else "4", seed) for seed in range(9)], indirect=["vhost"]
)
def test_nothing_is_lost_and_the_gate_is_right(vhost, seed):
    check(vhost, SetUp.draw(seed))
