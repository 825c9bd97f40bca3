from datetime import date

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError
from ansible_collections.outage.recovery.plugins.module_utils._pgmq.jobs.filters import (
    filters_as_typed,
    resolve_times,
)
from ansible_collections.outage.recovery.plugins.module_utils._pgmq.options import RowFilters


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
