from datetime import date

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._pgmq.jobs.filters import (
    filters_as_typed,
    resolve_times,
)
from ansible_collections.outage.recovery.plugins.module_utils._pgmq.options import RowFilters
from ansible_collections.outage.recovery.plugins.plugin_utils._kinds.database import PGMQ


def typed(**given):
    return filters_as_typed(RowFilters(**given))


def test_an_empty_list_is_kept_and_the_order_of_a_list_is_not():
    assert typed(status=[], msg_ids=[2, 1, 2]) == {"status": [], "msg_ids": [1, 2]}


def test_a_yaml_timestamp_is_utc():
    assert resolve_times(typed(archived_after=date(2026, 12, 24))) == {"archived_after": "2026-12-24T00:00:00+00:00"}


def test_a_window_that_ends_before_it_starts_is_an_error():
    with pytest.raises(RecoveryError, match="Swap them"):
        resolve_times(typed(archived_after="1h", archived_before="2h"))


def test_what_json_cannot_express_is_an_error():
    with pytest.raises(RecoveryError, match="match holds a value"):
        typed(match={"amount": float("nan")})


@pytest.mark.parametrize(
    ("entry", "is_same"),
    [({}, True), ({"cause_ids": ["abc"]}, True), ({"include_successes": True}, False), ({"msg_ids": [1]}, False)],
)
def test_two_entries_are_the_same_work_only_if_the_driver_selects_the_same(entry, is_same):
    entry = {"only_failures": True, **entry}
    assert (PGMQ.spell_out(entry) == PGMQ.spell_out({**entry, "status": ["Failure"]})) == is_same
