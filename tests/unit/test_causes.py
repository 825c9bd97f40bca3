"""One fault is one cause, and two faults are two."""

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.causes import cause_of
from tests.support.errors import FAULTS, HUGE, RAISED, WRITTEN


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault["fault"])
def test_real_errors_of_one_fault_have_one_cause(fault):
    assert set(map(cause_of, fault["errors"])) == {fault["cause"]}


def test_no_two_faults_share_a_cause():
    assert (len(RAISED) >= 100, len(set(map(cause_of, RAISED)))) == (True, len(FAULTS))


def test_other_shapes():
    assert {error: cause_of(error) for error in WRITTEN} == WRITTEN


def test_a_huge_error_has_a_short_cause():
    assert max(len(cause_of(error)) for error in HUGE) < 330
