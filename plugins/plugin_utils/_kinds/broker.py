"""RabbitMQ brokers: dead letters, and the live queues that they belong to."""

from __future__ import annotations

from ...module_utils._rabbitmq.options import RabbitmqFlush, RabbitmqInfo, RabbitmqReplay, RabbitmqRestore, Server
from ...module_utils._rabbitmq.storage.names import UNCERTAIN
from .queue_driver import QueueDriver

RABBITMQ = QueueDriver(
    name="broker",
    variable="recovery_brokers",
    shortcuts={"recovery_amqp_url": "url", "recovery_management_url": "management_url"},
    tags=("rabbitmq", "brokers"),
    column="DEAD",
    section="brokers",
    modules="rabbitmq",
    server=Server.spec(),
    info=RabbitmqInfo.spec(),
    replay=RabbitmqReplay.spec(),
    flush=RabbitmqFlush.spec(),
    restore=RabbitmqRestore.spec(),
    survey_module="survey_rabbitmq",
    secret_keys=("login_password",),
    set_aside_run=UNCERTAIN,
)
