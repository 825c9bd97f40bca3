CREATE SCHEMA outage_recovery;
CREATE TABLE outage_recovery.backups (
    run_id text NOT NULL,
    batch bigint NOT NULL,
    queue text NOT NULL,
    msg_id bigint NOT NULL,
    read_ct integer NOT NULL,
    enqueued_at timestamp with time zone NOT NULL,
    last_read_at timestamp with time zone,
    archived_at timestamp with time zone,
    vt timestamp with time zone NOT NULL,
    message jsonb,
    headers jsonb
);
CREATE TABLE outage_recovery.format (
    version integer NOT NULL
);
CREATE TABLE outage_recovery.runs (
    run_id text NOT NULL,
    kind text NOT NULL,
    request jsonb NOT NULL,
    resolved jsonb NOT NULL,
    cutoff timestamp with time zone NOT NULL,
    operator text NOT NULL,
    database_user text DEFAULT SESSION_USER NOT NULL,
    reason text,
    counts jsonb DEFAULT '{}'::jsonb NOT NULL,
    next_turn timestamp with time zone,
    canary jsonb,
    backup jsonb,
    finished_at timestamp with time zone
);
INSERT INTO outage_recovery.format VALUES (1);
INSERT INTO outage_recovery.runs VALUES ('i1', 'import', '{"queue": "jobs", "content": "816529eaa387045ea74e1cc8439d4c1af4a0fd0f3b7641ac9f68bc037bb895fc", "filters": {}, "originals": "keep"}', '{"src": "/tmp/import.jsonl", "lines": 3, "queues": ["jobs"], "filters": {}}', '2026-12-30 06:47:35.226783+00', 'ops', 'postgres', NULL, '{"imported": 1, "lines_done": 1}', NULL, NULL, NULL, NULL);
ALTER TABLE ONLY outage_recovery.format
    ADD CONSTRAINT format_pkey PRIMARY KEY (version);
ALTER TABLE ONLY outage_recovery.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (run_id);
CREATE INDEX backups_run_id_batch_idx ON outage_recovery.backups USING btree (run_id, batch);
