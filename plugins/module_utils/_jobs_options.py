"""The options of the `jobs_*` modules. The controller reads them too, so this imports no client library."""

from __future__ import annotations

import re

from ._common.typed_options import Options, option
from ._queues.options import ExportOptions, FlushOptions, InfoOptions, ReplayOptions, RestoreOptions

ON_REDIS = ("sidekiq", "bullmq", "rq", "dramatiq")
IN_POSTGRESQL = ("oban", "pg-boss", "graphile-worker", "procrastinate")


def is_redis_url(url: str) -> bool:
    """Also those of Sentinel and Cluster, so that they are refused by name."""
    return re.match(r"\s*(?:redis|valkey|sentinel|unix)[\w+-]*://", url, re.IGNORECASE) is not None


class JobServer(Options):
    url: str = option("str", required=True, no_log=True, never_blank=True)
    login_user: str | None = option("str")
    login_password: str | None = option("str", no_log=True)
    ca_cert: str | None = option("path", never_blank=True)
    client_cert: str | None = option("path", never_blank=True)
    client_key: str | None = option("path", never_blank=True, no_log=False)
    framework: str | None = option("str", choices=[*ON_REDIS, *IN_POSTGRESQL], never_blank=True)
    prefix: str | None = option("str", never_blank=True)
    schema: str | None = option("str", never_blank=True)
    session_role: str | None = option("str", never_blank=True)
    timeout: float = option("float", 60, least=1)

    @property
    def is_redis(self) -> bool:
        return is_redis_url(self.url)


class JobsInfo(JobServer, InfoOptions):
    scan_limit: int = option("int", 10000, least=0)
    stalled_after: object = option("raw")  # Each driver has its own default.
    include_superseded: bool = option("bool", False)


class JobsReplay(JobServer, ReplayOptions):
    reset_retries: bool = option("bool", False)
    batch_size: int = option("int", 5000, least=1, most=10000)
    canary_settle: float = option("float", 12, least=0)
    accept_eviction: bool = option("bool", False)
    include_superseded: bool = option("bool", False)


class JobsFlush(JobServer, FlushOptions):
    target: str = option("str", "dead-only", choices=["dead-only"])
    backup: bool = option("bool", True, never_blank=True)
    accept_eviction: bool = option("bool", False)


class JobsRestore(JobServer, RestoreOptions):
    include_expired: bool = option("bool", False)


class JobsExport(JobServer, ExportOptions):
    pass
