"""Job tables are found in any schema, and one that cannot be read never seems empty."""

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._survey.job_tables import read
from tests.contract.rig import pick
from tests.support.job_tables import FAILED, App

WRITES = ("replay", "flush")
ELIXIR = """
ALTER TABLE oban_jobs DROP errors, ADD errors jsonb[] NOT NULL DEFAULT '{}'; COMMENT ON TABLE oban_jobs IS '12';
DROP TABLE oban_producers;
UPDATE oban_jobs SET errors = ARRAY['{"error": "older"}', jsonb_build_object('error',
    E'** (Ecto.NoResultsError) no user ' || id
    || E'\\n    (app 0.1.0) lib/' || chr(96 + id::int) || '.ex:7: App.run/1')]"""
UNKNOWN_VERSIONS = {
    "oban": "COMMENT ON TABLE oban_jobs IS '∞'",
    "pg-boss": "UPDATE pgboss.version SET version = 1000",
    "graphile-worker": "INSERT INTO graphile_worker.migrations (id) VALUES (1000)",
    "procrastinate": "ALTER FUNCTION procrastinate_retry_job_v2 RENAME TO procrastinate_retry_job_v3",
}


def assert_unreadable(app, words, tmp_path, **options):
    before = app.rows()
    result = app.ok("info", **options)
    assert (result["queues"], [words in text for text in result["unknown"]]) == ({}, [True]), result
    for operation in (*WRITES, "export"):
        assert words in app.task(operation, dest=str(tmp_path / "jobs"), **options)["msg"]
    assert app.rows() == before


def test_an_unknown_version_is_neither_counted_nor_changed(app, tmp_path):
    app.sql(UNKNOWN_VERSIONS[app.framework])
    assert_unreadable(app, "neither counted nor changed", tmp_path)


def test_missing_rights_and_row_security_are_errors(graphile, role, tmp_path):
    as_role = {"url": graphile.database.dsn_for(role)}
    assert_unreadable(graphile, "permission denied for schema graphile_worker", tmp_path, **as_role)
    graphile.sql(f"GRANT USAGE ON SCHEMA graphile_worker TO {role}")
    assert_unreadable(graphile, "permission denied for table", tmp_path, **as_role)
    graphile.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA graphile_worker TO {role}")
    assert_unreadable(graphile, "Row-level security", tmp_path, **as_role)  # Its migrations turn that on.
    graphile.sql(f"ALTER ROLE {role} BYPASSRLS")
    assert graphile.queue(**as_role)["dead"] == FAILED


def test_a_database_without_a_job_table_is_not_clear(cluster, tmp_path):
    app = App("oban", cluster.create_database(pgmq=False))
    app.sql("CREATE TABLE job (id int, state text); CREATE TABLE jobs (id int)")
    assert "has no job table" in app.ok("info")["unknown"][0]
    assert "has no job table" in app.task("replay")["msg"]
    assert "keeps its jobs in Redis" in app.task("info", framework="sidekiq")["msg"]


def test_an_applications_own_table_of_jobs_is_not_taken_for_graphile_workers(oban):
    oban.sql("CREATE TABLE jobs (id int, title text, is_available boolean)")
    assert (oban.ok("info")["unknown"], oban.ok("replay")["replayed"]) == ([], FAILED)


@pytest.mark.parametrize("columns", ["queue_name text, task_identifier text", "task_id int, is_available boolean"])
def test_graphile_worker_before_0_16_is_unknown(oban, columns):
    oban.sql(f"CREATE TABLE jobs (id bigint, run_at timestamptz, max_attempts int, locked_by text, {columns})")
    assert "as Graphile Worker 0.16 has" in oban.ok("info")["unknown"][0]


def test_a_misspelt_queue_is_pointed_out(oban, boss):
    assert "'wrok'" in boss.ok("info", queues=["wrok"])["unknown"][0]
    assert "'wrok'" in oban.ok("info", queues=["wrok"])["warnings"][0]


def test_tables_in_any_schema_are_found_and_told_apart(oban):
    odd = 'Tenant "a" 100%'
    oban.sql("""ALTER SCHEMA public RENAME TO "Tenant ""a"" 100%"; CREATE SCHEMA public; CREATE TABLE outage ()""")
    for framework in ("oban", "procrastinate"):
        App(framework, oban.database).fail("install", ("enqueue", {"n": 1}), "work")
    dead = {name: queue["dead"] for name, queue in oban.ok("info")["queues"].items()}
    assert dead == {f"oban:{odd}:work": FAILED, "oban:public:work": 1, "procrastinate:work": 1}
    assert oban.queue(schema=odd)["dead"] == FAILED
    selections = ({"queues": ["work"]}, {"queues": ["oban:work"]}, {"framework": "procrastinate"})
    assert [oban.ok("replay", check=True, **one)["replayed"] for one in selections] == [FAILED + 2, FAILED + 1, 1]
    assert oban.ok("flush", queues=[f"oban:{odd}:work"], run_id="f")["flushed_dead"] == FAILED
    assert oban.ok("restore", run_id="f")["restored"] == FAILED
    oban.sql(UNKNOWN_VERSIONS["procrastinate"])
    assert "give `framework` or `schema`" in oban.task("replay")["msg"]
    assert pick(oban.ok("replay", framework="oban"), "replayed", "remaining") == (FAILED + 1, 0)


def test_the_table_of_oban_for_elixir(oban):
    """Elixir cannot be installed here, so the table is given the differences that its migrations show."""
    oban.sql(ELIXIR + "; UPDATE oban_jobs SET discarded_at = discarded_at + interval '1 hour' WHERE id = 1")
    (cause,) = oban.queue()["causes"]
    assert ("Ecto.NoResultsError" in cause["cause"], cause["count"]) == (True, FAILED)
    assert "60 seconds" in oban.ok("info")["unseen"][0]
    before = oban.rows()
    oban.ok("restore", run_id=oban.ok("flush")["run_id"])
    assert oban.rows() == before
    assert oban.ok("replay")["replayed"] == FAILED  # Also the one that a clock ahead of the server's has stamped.
    assert [row["meta"] for row in oban.rows()] == [{}] * FAILED


def test_a_default_retention_that_a_failure_has_outlived_is_not_assumed(oban):
    oban.sql("UPDATE oban_jobs SET discarded_at = discarded_at - interval '3 days' WHERE id = 1")
    assert oban.queue()["expires_at"] is None


def test_the_survey_gets_full_names_the_oldest_waiting_job_and_past_runs(oban):
    oban.ok("replay", limit=1, run_id="r", operator="ann", reason="mended")
    oban.sql("UPDATE oban_jobs SET scheduled_at = '2020-01-02'")
    (reading,) = read({"url": oban.dsn})
    assert (list(reading.queues), reading.backlog, reading.oldest_waiting[:10]) == (["oban:work"], 5, "2020-01-02")
    assert [(one.who, one.why) for one in reading.decisions] == [("ann", "mended")]


@pytest.mark.parametrize("limit", [0, 2])
def test_failures_beyond_the_scan_limit_are_counted(boss, limit):
    assert pick(boss.queue(scan_limit=limit), "failed_jobs", "examined") == (FAILED, limit)
