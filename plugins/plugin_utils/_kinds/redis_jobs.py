"""Job frameworks on Redis or Valkey."""

from __future__ import annotations

from ...module_utils._jobs_options import JobServer, JobsFlush, JobsInfo, JobsReplay, JobsRestore, is_redis_url
from .queue_driver import QueueDriver

REDIS = QueueDriver(
    name="redis",
    noun="Redis database",
    variable="recovery_brokers",
    shortcuts={"recovery_redis_url": "url"},
    tags=("redis", "brokers"),
    column="DEAD",
    section="brokers",
    modules="jobs",
    server=JobServer.spec(),
    info=JobsInfo.spec(),
    replay=JobsReplay.spec(),
    flush=JobsFlush.spec(),
    restore=JobsRestore.spec(),
    survey_module="survey_redis",
    secret_keys=("login_password",),
    selects_by=("framework", "prefix"),
    claims=lambda entry: is_redis_url(str(entry.get("url"))),
)
