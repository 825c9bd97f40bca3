CREATE SCHEMA outage_recovery;
CREATE TABLE outage_recovery.job_backups (
    run_id text NOT NULL,
    number bigint NOT NULL,
    framework text NOT NULL,
    schema text NOT NULL,
    queue text NOT NULL,
    job jsonb NOT NULL,
    deleted_at timestamp with time zone,
    content jsonb NOT NULL,
    dependants jsonb,
    refers jsonb
);
ALTER TABLE outage_recovery.job_backups ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME outage_recovery.job_backups_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE outage_recovery.job_batches (
    run_id text NOT NULL,
    moved_before bigint NOT NULL,
    task text NOT NULL,
    framework text NOT NULL,
    schema text NOT NULL,
    queue text NOT NULL,
    is_canary boolean NOT NULL,
    moved_at timestamp with time zone DEFAULT now() NOT NULL,
    ids text[] NOT NULL
);
CREATE TABLE outage_recovery.job_format (
    version integer NOT NULL
);
CREATE TABLE outage_recovery.job_runs (
    run_id text NOT NULL,
    kind text NOT NULL,
    identity text NOT NULL,
    times jsonb NOT NULL,
    cutoff timestamp with time zone NOT NULL,
    operator text NOT NULL,
    reason text,
    database_user text DEFAULT SESSION_USER NOT NULL,
    moved bigint DEFAULT 0 NOT NULL,
    canary jsonb
);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 1, 'graphile-worker', 'graphile_worker', 'work', '["1", "work", "{\"n\":0}", "{\"key\": null, \"flags\": null, \"attempts\": 1, \"queue_name\": null}", "Card declined", 1798602859.584211, null]', NULL, '{"id": "1", "key": null, "flags": null, "run_at": "2026-12-30 03:54:22.302493+00", "payload": "{\"n\":0}", "task_id": "1", "attempts": "1", "priority": "0", "revision": "0", "locked_at": null, "locked_by": null, "created_at": "2026-12-30 03:54:19.433949+00", "last_error": "Card declined", "updated_at": "2026-12-30 03:54:19.433949+00", "job_queue_id": null, "max_attempts": "1"}', NULL, '{"task": "work", "queue": null}');
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 2, 'graphile-worker', 'graphile_worker', 'work', '["2", "work", "{\"n\":1}", "{\"key\": null, \"flags\": null, \"attempts\": 1, \"queue_name\": \"odd\"}", "Timeout after 1 s", 1798602859.608244, null]', NULL, '{"id": "2", "key": null, "flags": null, "run_at": "2026-12-30 03:54:22.326526+00", "payload": "{\"n\":1}", "task_id": "1", "attempts": "1", "priority": "0", "revision": "0", "locked_at": null, "locked_by": null, "created_at": "2026-12-30 03:54:19.458197+00", "last_error": "Timeout after 1 s", "updated_at": "2026-12-30 03:54:19.458197+00", "job_queue_id": "1", "max_attempts": "1"}', NULL, '{"task": "work", "queue": "odd"}');
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 3, 'pg-boss', 'pgboss', 'work', '["c4c6bdce-2213-4fb7-ac92-1078ae2c542e", "work", "{\"n\": 0}", "{\"retry_count\": 0, \"singleton_key\": null}", "Card declined", 1798602857.345077, null]', '2027-01-06 03:54:17.345077+00', '{"id": "c4c6bdce-2213-4fb7-ac92-1078ae2c542e", "data": "{\"n\": 0}", "name": "work", "state": "failed", "output": "{\"name\": \"Error\", \"stack\": \"Error: Card declined\\n    at perform (/srv/app/tests/support/table_apps/app.cjs:8:26)\\n    at process.processTicksAndRejections (node:internal/process/task_queues:104:5)\", \"message\": \"Card declined\"}", "policy": "standard", "blocked": "false", "blocking": "false", "group_id": null, "priority": "0", "source_id": null, "created_on": "2026-12-30 03:54:17.236527+00", "group_tier": null, "keep_until": "2027-01-13 03:54:17.236527+00", "started_on": "2026-12-30 03:54:17.267054+00", "dead_letter": null, "retry_count": "0", "retry_delay": "0", "retry_limit": "0", "source_name": null, "start_after": "2026-12-30 03:54:17.236527+00", "completed_on": "2026-12-30 03:54:17.345077+00", "heartbeat_on": null, "singleton_on": null, "retry_backoff": "false", "singleton_key": null, "source_output": null, "trace_context": null, "upsert_by_key": null, "expire_seconds": "900", "source_root_id": null, "retry_delay_max": null, "deletion_seconds": "604800", "heartbeat_seconds": null, "source_created_on": null, "source_retry_count": null, "pending_dependencies": "0"}', NULL, NULL);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 4, 'pg-boss', 'pgboss', 'work', '["14eb041d-d0b2-4e1f-86a6-4ac61f883bb6", "work", "{\"n\": 1}", "{\"retry_count\": 0, \"singleton_key\": null}", "Timeout after 1 s", 1798602857.381322, null]', '2027-01-06 03:54:17.381322+00', '{"id": "14eb041d-d0b2-4e1f-86a6-4ac61f883bb6", "data": "{\"n\": 1}", "name": "work", "state": "failed", "output": "{\"name\": \"Error\", \"stack\": \"Error: Timeout after 1 s\\n    at perform (/srv/app/tests/support/table_apps/app.cjs:8:26)\\n    at process.processTicksAndRejections (node:internal/process/task_queues:104:5)\", \"message\": \"Timeout after 1 s\"}", "policy": "standard", "blocked": "false", "blocking": "false", "group_id": null, "priority": "0", "source_id": null, "created_on": "2026-12-30 03:54:17.251636+00", "group_tier": null, "keep_until": "2027-01-13 03:54:17.251636+00", "started_on": "2026-12-30 03:54:17.363786+00", "dead_letter": null, "retry_count": "0", "retry_delay": "0", "retry_limit": "0", "source_name": null, "start_after": "2026-12-30 03:54:17.251636+00", "completed_on": "2026-12-30 03:54:17.381322+00", "heartbeat_on": null, "singleton_on": null, "retry_backoff": "false", "singleton_key": null, "source_output": null, "trace_context": null, "upsert_by_key": null, "expire_seconds": "900", "source_root_id": null, "retry_delay_max": null, "deletion_seconds": "604800", "heartbeat_seconds": null, "source_created_on": null, "source_retry_count": null, "pending_dependencies": "0"}', NULL, NULL);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 5, 'oban', 'public', 'work', '["2", "__main__.Charge", "{\"n\": 1}", "{\"tags\": [], \"attempt\": 1}", "Traceback (most recent call last):\n  File \"/srv/app/.cache/table-frameworks/lib/python3.12/site-packages/oban/_executor.py\", line 106, in _process\n    self.result = await self._perform(self.worker)\n                  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File \"/srv/app/.cache/table-frameworks/lib/python3.12/site-packages/oban/_executor.py\", line 116, in _perform\n    return await worker.process(self.job)\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File \"/srv/app/tests/support/table_apps/app.py\", line 23, in process\n    perform(job.args[\"n\"])\n  File \"/srv/app/tests/support/table_apps/app.py\", line 17, in perform\n    raise RuntimeError(f\"Timeout after {n} s\" if n % 3 else \"Card declined\")\nRuntimeError: Timeout after 1 s\n", 1798602854.470279, null]', '2026-12-31 03:54:14.470279+00', '{"id": "2", "args": "{\"n\": 1}", "meta": "{}", "tags": "{}", "queue": "work", "state": "discarded", "errors": "[{\"at\": \"2026-12-30T03:54:14.464573+00:00\", \"error\": \"Traceback (most recent call last):\\n  File \\\"/srv/app/.cache/table-frameworks/lib/python3.12/site-packages/oban/_executor.py\\\", line 106, in _process\\n    self.result = await self._perform(self.worker)\\n                  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\\"/srv/app/.cache/table-frameworks/lib/python3.12/site-packages/oban/_executor.py\\\", line 116, in _perform\\n    return await worker.process(self.job)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\\"/srv/app/tests/support/table_apps/app.py\\\", line 23, in process\\n    perform(job.args[\\\"n\\\"])\\n  File \\\"/srv/app/tests/support/table_apps/app.py\\\", line 17, in perform\\n    raise RuntimeError(f\\\"Timeout after {n} s\\\" if n % 3 else \\\"Card declined\\\")\\nRuntimeError: Timeout after 1 s\\n\", \"attempt\": 1}]", "worker": "__main__.Charge", "attempt": "1", "priority": "0", "inserted_at": "2026-12-30 03:54:14.38403", "attempted_at": "2026-12-30 03:54:14.44524", "attempted_by": "{worker.13468,28814619-b676-4c99-bd78-7221a9103b4b}", "cancelled_at": null, "completed_at": null, "discarded_at": "2026-12-30 03:54:14.470279", "max_attempts": "1", "scheduled_at": "2026-12-30 03:54:14.38403"}', NULL, NULL);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 6, 'procrastinate', 'public', 'work', '["1", "charge", "{\"n\": 0}", "{\"lock\": null, \"attempts\": 1, \"queueing_lock\": null}", null, 1798602861.114657, null]', NULL, '{"id": "1", "args": "{\"n\": 0}", "lock": null, "status": "failed", "attempts": "1", "priority": "0", "task_name": "charge", "worker_id": null, "queue_name": "work", "scheduled_at": null, "queueing_lock": null, "abort_requested": "false"}', '[{"at": "2026-12-30 03:54:20.954995+00", "id": "1", "type": "deferred", "job_id": "1"}, {"at": "2026-12-30 03:54:21.065469+00", "id": "3", "type": "started", "job_id": "1"}, {"at": "2026-12-30 03:54:21.114657+00", "id": "4", "type": "failed", "job_id": "1"}]', NULL);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 7, 'procrastinate', 'public', 'work', '["2", "charge", "{\"n\": 1}", "{\"lock\": null, \"attempts\": 1, \"queueing_lock\": null}", null, 1798602861.176553, null]', NULL, '{"id": "2", "args": "{\"n\": 1}", "lock": null, "status": "failed", "attempts": "1", "priority": "0", "task_name": "charge", "worker_id": null, "queue_name": "work", "scheduled_at": null, "queueing_lock": null, "abort_requested": "false"}', '[{"at": "2026-12-30 03:54:20.993981+00", "id": "2", "type": "deferred", "job_id": "2"}, {"at": "2026-12-30 03:54:21.131907+00", "id": "5", "type": "started", "job_id": "2"}, {"at": "2026-12-30 03:54:21.176553+00", "id": "6", "type": "failed", "job_id": "2"}]', NULL);
INSERT INTO outage_recovery.job_batches VALUES ('half', 0, '495b33ecc8b6cee6', 'oban', 'public', 'work', false, '2026-12-30 03:54:22.151774+00', '{1}');
INSERT INTO outage_recovery.job_batches VALUES ('all', 0, '5aafc2672783df5e', 'graphile-worker', 'graphile_worker', 'work', false, '2026-12-30 03:54:22.415708+00', '{1,2}');
INSERT INTO outage_recovery.job_batches VALUES ('all', 2, '5aafc2672783df5e', 'pg-boss', 'pgboss', 'work', false, '2026-12-30 03:54:22.432637+00', '{c4c6bdce-2213-4fb7-ac92-1078ae2c542e,14eb041d-d0b2-4e1f-86a6-4ac61f883bb6}');
INSERT INTO outage_recovery.job_batches VALUES ('all', 4, '5aafc2672783df5e', 'oban', 'public', 'work', false, '2026-12-30 03:54:22.468218+00', '{2}');
INSERT INTO outage_recovery.job_batches VALUES ('all', 5, '5aafc2672783df5e', 'procrastinate', 'public', 'work', false, '2026-12-30 03:54:22.490182+00', '{1,2}');
INSERT INTO outage_recovery.job_format VALUES (1);
INSERT INTO outage_recovery.job_runs VALUES ('half', 'replay', 'cc2e5544079a20a3c7ee', '{}', '2026-12-30 03:54:22.063691+00', 'ops@example', NULL, 'postgres', 1, NULL);
INSERT INTO outage_recovery.job_runs VALUES ('all', 'flush', '95807ecd4c747ef68731', '{}', '2026-12-30 03:54:22.248005+00', 'ops@example', NULL, 'postgres', 7, NULL);
SELECT pg_catalog.setval('outage_recovery.job_backups_number_seq', 7, true);
ALTER TABLE ONLY outage_recovery.job_backups
    ADD CONSTRAINT job_backups_pkey PRIMARY KEY (run_id, number);
ALTER TABLE ONLY outage_recovery.job_batches
    ADD CONSTRAINT job_batches_pkey PRIMARY KEY (run_id, moved_before);
ALTER TABLE ONLY outage_recovery.job_format
    ADD CONSTRAINT job_format_pkey PRIMARY KEY (version);
ALTER TABLE ONLY outage_recovery.job_runs
    ADD CONSTRAINT job_runs_pkey PRIMARY KEY (run_id);
