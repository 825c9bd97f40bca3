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
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 1, 'graphile-worker', 'graphile_worker', 'work', '["1", "work", "{\"n\":0}", "{\"key\": null, \"flags\": null, \"attempts\": 1, \"queue_name\": null}", "Card declined", 1798603383.06857, null]', NULL, '{"id": "1", "key": null, "flags": null, "run_at": "2026-12-30 04:03:05.786852+00", "payload": "{\"n\":0}", "task_id": "1", "attempts": "1", "priority": "0", "revision": "0", "locked_at": null, "locked_by": null, "created_at": "2026-12-30 04:03:02.746269+00", "last_error": "Card declined", "updated_at": "2026-12-30 04:03:02.746269+00", "job_queue_id": null, "max_attempts": "1"}', NULL, '{"task": "work", "queue": null}');
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 2, 'graphile-worker', 'graphile_worker', 'work', '["2", "work", "{\"n\":1}", "{\"key\": null, \"flags\": null, \"attempts\": 1, \"queue_name\": \"odd\"}", "Timeout after 1 s", 1798603383.12817, null]', NULL, '{"id": "2", "key": null, "flags": null, "run_at": "2026-12-30 04:03:05.846452+00", "payload": "{\"n\":1}", "task_id": "1", "attempts": "1", "priority": "0", "revision": "0", "locked_at": null, "locked_by": null, "created_at": "2026-12-30 04:03:02.799893+00", "last_error": "Timeout after 1 s", "updated_at": "2026-12-30 04:03:02.799893+00", "job_queue_id": "1", "max_attempts": "1"}', NULL, '{"task": "work", "queue": "odd"}');
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 3, 'pg-boss', 'pgboss', 'work', '["daaf9a14-5b50-420e-be13-f540e5931ced", "work", "{\"n\": 0}", "{\"retry_count\": 0, \"singleton_key\": null}", "Card declined", 1798603379.32764, null]', '2027-01-06 04:02:59.32764+00', '{"id": "daaf9a14-5b50-420e-be13-f540e5931ced", "data": "{\"n\": 0}", "name": "work", "state": "failed", "output": "{\"name\": \"Error\", \"stack\": \"Error: Card declined\\n    at perform (/srv/app/tests/support/table_apps/app.cjs:8:26)\\n    at process.processTicksAndRejections (node:internal/process/task_queues:104:5)\", \"message\": \"Card declined\"}", "policy": "standard", "blocked": "false", "blocking": "false", "group_id": null, "priority": "0", "source_id": null, "created_on": "2026-12-30 04:02:59.126802+00", "group_tier": null, "keep_until": "2027-01-13 04:02:59.126802+00", "started_on": "2026-12-30 04:02:59.188195+00", "dead_letter": null, "retry_count": "0", "retry_delay": "0", "retry_limit": "0", "source_name": null, "start_after": "2026-12-30 04:02:59.126802+00", "completed_on": "2026-12-30 04:02:59.32764+00", "heartbeat_on": null, "singleton_on": null, "retry_backoff": "false", "singleton_key": null, "source_output": null, "trace_context": null, "upsert_by_key": null, "expire_seconds": "900", "source_root_id": null, "retry_delay_max": null, "deletion_seconds": "604800", "heartbeat_seconds": null, "source_created_on": null, "source_retry_count": null, "pending_dependencies": "0"}', NULL, NULL);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 4, 'pg-boss', 'pgboss', 'work', '["27e15e12-0e52-423a-b830-2504d23e0b62", "work", "{\"n\": 1}", "{\"retry_count\": 0, \"singleton_key\": null}", "Timeout after 1 s", 1798603379.383626, null]', '2027-01-06 04:02:59.383626+00', '{"id": "27e15e12-0e52-423a-b830-2504d23e0b62", "data": "{\"n\": 1}", "name": "work", "state": "failed", "output": "{\"name\": \"Error\", \"stack\": \"Error: Timeout after 1 s\\n    at perform (/srv/app/tests/support/table_apps/app.cjs:8:26)\\n    at process.processTicksAndRejections (node:internal/process/task_queues:104:5)\", \"message\": \"Timeout after 1 s\"}", "policy": "standard", "blocked": "false", "blocking": "false", "group_id": null, "priority": "0", "source_id": null, "created_on": "2026-12-30 04:02:59.147085+00", "group_tier": null, "keep_until": "2027-01-13 04:02:59.147085+00", "started_on": "2026-12-30 04:02:59.347784+00", "dead_letter": null, "retry_count": "0", "retry_delay": "0", "retry_limit": "0", "source_name": null, "start_after": "2026-12-30 04:02:59.147085+00", "completed_on": "2026-12-30 04:02:59.383626+00", "heartbeat_on": null, "singleton_on": null, "retry_backoff": "false", "singleton_key": null, "source_output": null, "trace_context": null, "upsert_by_key": null, "expire_seconds": "900", "source_root_id": null, "retry_delay_max": null, "deletion_seconds": "604800", "heartbeat_seconds": null, "source_created_on": null, "source_retry_count": null, "pending_dependencies": "0"}', NULL, NULL);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 5, 'oban', 'public', 'work', '["2", "__main__.Charge", "{\"n\": 1}", "{\"tags\": [], \"attempt\": 1}", "Traceback (most recent call last):\n  File \"/srv/app/.cache/table-frameworks/lib/python3.12/site-packages/oban/_executor.py\", line 106, in _process\n    self.result = await self._perform(self.worker)\n                  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File \"/srv/app/.cache/table-frameworks/lib/python3.12/site-packages/oban/_executor.py\", line 116, in _perform\n    return await worker.process(self.job)\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\n  File \"/srv/app/tests/support/table_apps/app.py\", line 23, in process\n    perform(job.args[\"n\"])\n  File \"/srv/app/tests/support/table_apps/app.py\", line 17, in perform\n    raise RuntimeError(f\"Timeout after {n} s\" if n % 3 else \"Card declined\")\nRuntimeError: Timeout after 1 s\n", 1798603374.448295, null]', '2026-12-31 04:02:54.448295+00', '{"id": "2", "args": "{\"n\": 1}", "meta": "{}", "tags": "{}", "queue": "work", "state": "discarded", "errors": "[{\"at\": \"2026-12-30T04:02:54.445454+00:00\", \"error\": \"Traceback (most recent call last):\\n  File \\\"/srv/app/.cache/table-frameworks/lib/python3.12/site-packages/oban/_executor.py\\\", line 106, in _process\\n    self.result = await self._perform(self.worker)\\n                  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\\"/srv/app/.cache/table-frameworks/lib/python3.12/site-packages/oban/_executor.py\\\", line 116, in _perform\\n    return await worker.process(self.job)\\n           ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^\\n  File \\\"/srv/app/tests/support/table_apps/app.py\\\", line 23, in process\\n    perform(job.args[\\\"n\\\"])\\n  File \\\"/srv/app/tests/support/table_apps/app.py\\\", line 17, in perform\\n    raise RuntimeError(f\\\"Timeout after {n} s\\\" if n % 3 else \\\"Card declined\\\")\\nRuntimeError: Timeout after 1 s\\n\", \"attempt\": 1}]", "worker": "__main__.Charge", "attempt": "1", "priority": "0", "inserted_at": "2026-12-30 04:02:54.238959", "attempted_at": "2026-12-30 04:02:54.356868", "attempted_by": "{worker.29170,6f1cc7eb-f9e0-4644-8cea-fc8ae78d4562}", "cancelled_at": null, "completed_at": null, "discarded_at": "2026-12-30 04:02:54.448295", "max_attempts": "1", "scheduled_at": "2026-12-30 04:02:54.238959"}', NULL, NULL);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 6, 'procrastinate', 'public', 'work', '["1", "charge", "{\"n\": 0}", "{\"lock\": null, \"attempts\": 1, \"queueing_lock\": null}", null, 1798603386.422944, null]', NULL, '{"id": "1", "args": "{\"n\": 0}", "lock": null, "status": "failed", "attempts": "1", "priority": "0", "task_name": "charge", "worker_id": null, "queue_name": "work", "scheduled_at": null, "queueing_lock": null, "abort_requested": "false"}', '[{"at": "2026-12-30 04:03:06.125543+00", "id": "1", "type": "deferred", "job_id": "1"}, {"at": "2026-12-30 04:03:06.3598+00", "id": "3", "type": "started", "job_id": "1"}, {"at": "2026-12-30 04:03:06.422944+00", "id": "4", "type": "failed", "job_id": "1"}]', NULL);
INSERT INTO outage_recovery.job_backups OVERRIDING SYSTEM VALUE VALUES ('all', 7, 'procrastinate', 'public', 'work', '["2", "charge", "{\"n\": 1}", "{\"lock\": null, \"attempts\": 1, \"queueing_lock\": null}", null, 1798603386.509792, null]', NULL, '{"id": "2", "args": "{\"n\": 1}", "lock": null, "status": "failed", "attempts": "1", "priority": "0", "task_name": "charge", "worker_id": null, "queue_name": "work", "scheduled_at": null, "queueing_lock": null, "abort_requested": "false"}', '[{"at": "2026-12-30 04:03:06.18687+00", "id": "2", "type": "deferred", "job_id": "2"}, {"at": "2026-12-30 04:03:06.449792+00", "id": "5", "type": "started", "job_id": "2"}, {"at": "2026-12-30 04:03:06.509792+00", "id": "6", "type": "failed", "job_id": "2"}]', NULL);
INSERT INTO outage_recovery.job_batches VALUES ('half', 0, '9fde86ee127b406d', 'oban', 'public', 'work', false, '2026-12-30 04:03:08.187948+00', '{1}');
INSERT INTO outage_recovery.job_batches VALUES ('all', 0, '61dcf80957ce3d48', 'graphile-worker', 'graphile_worker', 'work', false, '2026-12-30 04:03:08.573745+00', '{1,2}');
INSERT INTO outage_recovery.job_batches VALUES ('all', 2, '61dcf80957ce3d48', 'pg-boss', 'pgboss', 'work', false, '2026-12-30 04:03:08.60658+00', '{daaf9a14-5b50-420e-be13-f540e5931ced,27e15e12-0e52-423a-b830-2504d23e0b62}');
INSERT INTO outage_recovery.job_batches VALUES ('all', 4, '61dcf80957ce3d48', 'oban', 'public', 'work', false, '2026-12-30 04:03:08.666526+00', '{2}');
INSERT INTO outage_recovery.job_batches VALUES ('all', 5, '61dcf80957ce3d48', 'procrastinate', 'public', 'work', false, '2026-12-30 04:03:08.722662+00', '{1,2}');
INSERT INTO outage_recovery.job_format VALUES (1);
INSERT INTO outage_recovery.job_runs VALUES ('half', 'replay', '66d3c1b0e248ba9607e2', '{}', '2026-12-30 04:03:08.019561+00', 'ops@example', NULL, 'postgres', 1, NULL);
INSERT INTO outage_recovery.job_runs VALUES ('all', 'flush', '95807ecd4c747ef68731', '{}', '2026-12-30 04:03:08.357235+00', 'ops@example', NULL, 'postgres', 7, NULL);
SELECT pg_catalog.setval('outage_recovery.job_backups_number_seq', 7, true);
ALTER TABLE ONLY outage_recovery.job_backups
    ADD CONSTRAINT job_backups_pkey PRIMARY KEY (run_id, number);
ALTER TABLE ONLY outage_recovery.job_batches
    ADD CONSTRAINT job_batches_pkey PRIMARY KEY (run_id, moved_before);
ALTER TABLE ONLY outage_recovery.job_format
    ADD CONSTRAINT job_format_pkey PRIMARY KEY (version);
ALTER TABLE ONLY outage_recovery.job_runs
    ADD CONSTRAINT job_runs_pkey PRIMARY KEY (run_id);
