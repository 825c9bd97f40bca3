"""Job frameworks in PostgreSQL. They share the inventory's list, and its ways to name a server, with PGMQ."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import quote

from ...module_utils._common.errors import RecoveryError
from ...module_utils._jobs_options import JobServer, JobsFlush, JobsInfo, JobsReplay, JobsRestore
from ...module_utils._postgres.options import LIBPQ_NAMES, SECRET_KEYWORDS
from ...module_utils._survey.entries import Entry, only, without
from .queue_driver import QueueDriver

# The keys of an entry for which the modules have no option. They become a part of `url`.
_IN_THE_URL = {key: name for key, name in LIBPQ_NAMES.items() if key not in JobServer.spec()}
_OWN_KEYS = ("dsn", "connect_params", *_IN_THE_URL)


def _translate(entry: Entry) -> Entry:
    more = entry.get("connect_params") or {}
    if not isinstance(more, Mapping):
        raise RecoveryError("connect_params must be a mapping of libpq's parameters.")
    given = {name: entry[key] for key, name in _IN_THE_URL.items() if entry.get(key) is not None}
    values = {
        name: str(int(one) if isinstance(one, bool) else one)
        for name, one in {**given, **more}.items()
        if one is not None
    }
    url = str(entry.get("url", entry.get("dsn", "postgresql://"))).strip()
    for name, value in values.items():
        if url.startswith(("postgresql://", "postgres://")):
            url += f"{'&' if '?' in url else '?'}{quote(name, safe='')}={quote(value, safe='')}"
        else:
            url += " {}='{}'".format(name, value.replace("\\", "\\\\").replace("'", "\\'"))
    return {**without(entry, *_OWN_KEYS), "url": url}


JOB_TABLES = QueueDriver(
    name="job_tables",
    noun="job database",
    variable="recovery_databases",
    shortcuts={"recovery_dsn": "dsn"},
    tags=("job_tables", "databases"),
    column="JOBS",
    section="databases",
    modules="jobs",
    survey_module="survey_pgmq",
    server=JobServer.spec(),
    info=JobsInfo.spec(),
    replay=JobsReplay.spec(),
    flush=JobsFlush.spec(),
    restore=JobsRestore.spec(),
    secret_keys=("login_password", *SECRET_KEYWORDS),
    selects_by=("framework", "schema"),
    claims=lambda entry: bool(only(entry, "framework", "schema")),
    also_counts=lambda entry: not only(entry, "queues", "queue", "only_queues", "msg_ids"),
    own_keys={"url": {"type": "str"}, **{key: {} for key in _OWN_KEYS}},
    translate=_translate,
)
