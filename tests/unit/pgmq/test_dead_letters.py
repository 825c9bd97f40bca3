"""Which queues count as dead-letter queues, and whose."""

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._pgmq.server.dead_letters import (
    is_dead_letter_queue,
    work_queue_of,
)


@pytest.mark.parametrize(
    ("name", "others", "serves"),
    [
        ("Orders_DLQ", ["orders", "mail"], "orders"),
        ("dlq.orders", ["orders", "mail"], "orders"),
        ("eu_mail-dead-letter-queue", ["eu_mail", "mail"], "eu_mail"),
        ("dead_letters", ["orders"], "orders"),
        ("dlq", ["orders", "mail"], None),
        ("gone_dlq", ["orders"], None),
    ],
)
def test_the_queue_that_a_dead_letter_queue_serves(name, others, serves):
    assert is_dead_letter_queue(name) and work_queue_of(name, [name.lower(), *others]) == serves


@pytest.mark.parametrize("name", ["payment_failed", "deadlines", "dlqueue", "errors"])
def test_a_work_queue_with_a_gloomy_name_is_none(name):
    assert not is_dead_letter_queue(name)
