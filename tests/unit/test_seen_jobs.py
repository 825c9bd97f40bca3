from contextlib import closing
from types import SimpleNamespace

from ansible_collections.outage.recovery.plugins.module_utils._queues.jobs.repeats import SeenJobs


def test_jobs_are_still_known_once_they_have_left_the_memory():
    early, late = SimpleNamespace(failed_at=99), SimpleNamespace(failed_at=100)
    with closing(SeenJobs()) as seen:
        seen.add([-1, -2], until=100)
        seen.add(range(200_000))
        seen.add([-2], until=101)
        assert [seen.has(key, late) for key in (0, 199_999, 200_000, -1, -2)] == [True, True, False, False, True]
        assert seen.has(-1, early)
