import time
from datetime import date, datetime, timedelta, timezone

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common import times
from ansible_collections.outage.recovery.plugins.module_utils._common.errors import RecoveryError


@pytest.fixture(autouse=True)
def host_in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    "given",
    [
        "2026-12-24T03:00:00Z",
        "2026-12-24t03:00:00z",
        "2026-12-24T05:00:00+02:00",
        "2026-12-23T21:30:00-0530",
        "2026-12-24 03:00:00.123456789",
        " 2026-12-24 03:00 UTC\n",
        datetime(2026, 12, 24, 3),
        datetime(2026, 12, 24, 4, tzinfo=timezone(timedelta(hours=1))),
    ],
)
def test_every_spelling_is_the_same_moment_whatever_the_hosts_zone(given):
    assert times.format_time(times.parse_time(given, "since")) == "2026-12-24T03:00:00Z"


def test_a_date_is_its_midnight():
    assert times.format_time(times.parse_time(date(2026, 12, 24), "since")) == "2026-12-24T00:00:00Z"


@pytest.mark.parametrize(("span", "minutes"), [("90m", 90), ("2h", 120), ("1.5h", 90), ("7d", 10080)])
def test_a_span_is_before_now(monkeypatch, span, minutes):
    moment = datetime(2026, 12, 24, tzinfo=timezone.utc)
    monkeypatch.setattr(times, "now", lambda: moment)
    assert times.parse_time(span, "since") == moment - timedelta(minutes=minutes)


@pytest.mark.parametrize("given", ["yesterday", "01/02/2026", 750, "90", "2026-13-01", "-2h", "9" * 30 + "d", True])
def test_what_is_no_time_is_refused_by_name(given):
    with pytest.raises(RecoveryError, match=r"^since: .* is not a time"):
        times.parse_time(given, "since")
