from contextlib import ExitStack

import pytest

from tests.support.hookd import Hookd
from tests.support.stores import http


@pytest.fixture
def start(tmp_path, receiver):
    """Starts hookd with the routes `again` (idempotent) and `once`, unless `routes` are given."""

    def started(routes=None, route=None, **settings):
        common = {"receiver": http(receiver), "backoff_max": 0.2, **(route or {})}
        routes = routes or {"again": {**common, "idempotent": True}, "once": common}
        return stack.enter_context(Hookd(tmp_path, routes, **settings))

    with ExitStack() as stack:
        yield started
