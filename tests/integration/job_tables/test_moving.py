"""One job that cannot move holds up no other, nor any producer, and a backup loses nothing."""

from concurrent.futures import ThreadPoolExecutor

from ansible_collections.outage.recovery.plugins.module_utils._postgres.exclusive import LOCK
from tests.contract.rig import pick
from tests.support.ansible import ROOT
from tests.support.job_tables import FAILED, TABLES, App
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import Cluster
from tests.support.waiting import wait_for

ALL = list(range(FAILED))
OUTCOME = ("replayed", "excluded", "remaining")


def replay_after(app, statement):
    """The statement comes between the replay's selection and its first batch."""
    with ThreadPoolExecutor(1) as pool, app.database.connect() as holder:
        holder.execute(f"SELECT pg_advisory_lock({LOCK})")
        result = pool.submit(app.ok, "replay")
        wait_for(lambda: holder.execute("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted").rowcount)
        holder.execute(statement)
        holder.execute("SELECT pg_advisory_unlock_all()")
        return pick(result.result(), *OUTCOME)


def test_only_failed_jobs_are_taken_also_if_they_change_meanwhile(oban):
    oban.sql("UPDATE oban_jobs SET state = 'cancelled' WHERE id = 1")
    change = """UPDATE oban_jobs SET state = 'completed' WHERE id = 2; DELETE FROM oban_jobs WHERE id = 3;
        UPDATE oban_jobs SET discarded_at = timezone('UTC', now()) WHERE id = 4"""
    assert replay_after(oban, change) == (2, {}, 0)
    assert [row["state"] for row in oban.rows()] == ["cancelled", "completed", "discarded", "available", "available"]


def test_a_failed_job_between_the_selected_ones_stays(oban):
    assert oban.ok("replay", message_ids=["1", "2", "4"])["replayed"] == 3
    assert [row["id"] for row in oban.rows() if row["state"] == "discarded"] == [3, 5, 6]


def test_a_twin_that_arrives_meanwhile_is_seen(oban):
    oban.sql("UPDATE oban_jobs SET meta = jsonb_build_object('uniq_key', id)")
    twin = """INSERT INTO oban_jobs (worker, queue, meta) VALUES ('Charge', 'work', '{"uniq_key": 2}')"""
    assert replay_after(oban, twin) == (FAILED - 1, {"twin_waiting": 1}, 0)


def test_a_job_that_the_server_refuses_holds_up_no_other(procrastinate):
    procrastinate.sql("""ALTER TABLE procrastinate_jobs ADD CONSTRAINT own CHECK (id <> 2 OR status = 'failed');
        CREATE UNIQUE INDEX ON procrastinate_jobs (task_name) WHERE status = 'todo' AND id > 4""")
    result = procrastinate.ok("replay")
    assert pick(result, *OUTCOME, "run_replayed") == (4, {"refused": 1, "twin_waiting": 1}, 0, 4)
    assert 'check constraint "own"' in result["warnings"][0]


def test_a_locked_job_is_left_and_a_producers_transaction_is_not_waited_for(procrastinate):
    app = procrastinate
    app.sql("UPDATE procrastinate_jobs SET queueing_lock = 'k' WHERE id = 5")
    with app.database.connect(autocommit=False) as other:
        other.execute("SELECT FROM procrastinate_jobs WHERE id = 2 FOR UPDATE")
        other.execute("INSERT INTO procrastinate_jobs (queue_name, task_name, queueing_lock) VALUES ('work', 'a', 'k')")
        assert pick(app.ok("replay"), *OUTCOME) == (FAILED - 2, {"locked": 2}, 0)
        assert pick(app.ok("flush"), "flushed_dead", "excluded") == (1, {"locked": 1})


def test_what_a_task_reports_survives_a_crash_of_the_server():
    with Cluster(settings={"wal_writer_delay": "10s"}) as cluster:
        app = App.after_outage(cluster, "oban")
        assert app.ok("replay", limit=4, batch_size=2)["replayed"] == 4
        cluster.restart("immediate")
        assert pick(app.queue(), "active", "dead") == (4, FAILED - 4)


def test_batches_that_the_server_has_undone_are_not_reported(oban):
    oban.ok("replay", run_id="r", limit=1)
    oban.sql("""CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
        CREATE TRIGGER forget BEFORE UPDATE ON outage_recovery.job_runs FOR EACH ROW EXECUTE FUNCTION forget()""")
    result = oban.task("replay", run_id="r", batch_size=2)
    assert ("has undone" in result["msg"], result["replayed"]) == (True, 0)


def test_it_works_behind_pgbouncer(boss):
    with pgbouncer(boss.database) as url:
        assert boss.queue(url=url)["dead"] == FAILED
        assert boss.ok("flush", url=url, run_id="f", batch_size=2)["flushed_dead"] == FAILED
        assert boss.ok("restore", url=url, run_id="f", batch_size=2)["restored"] == FAILED
        assert boss.ok("replay", url=url, batch_size=2, patch={"a": 1})["replayed"] == FAILED


def test_all_missing_rights_are_named_before_anything_changes(procrastinate, role):
    app, as_role = procrastinate, {"url": procrastinate.database.dsn_for(role)}
    app.sql(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    needs = "UPDATE on public.procrastinate_jobs, INSERT on public.procrastinate_events, CREATE on the schema"
    assert needs in app.task("replay", run_id="r", **as_role)["msg"]
    assert needs in app.ok("replay", run_id="r", check=True, **as_role)["warnings"][0]
    app.sql(
        f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}; GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO {role}"
    )
    assert "CREATE on the schema" in app.task("flush", **as_role)["msg"]
    unrecorded = app.ok("replay", limit=1, **as_role)
    assert (unrecorded["run_id"], app.fates(unrecorded["receipt"])) == (None, {"unknown": 1})
    app.sql(f"CREATE SCHEMA outage_recovery AUTHORIZATION {role}")
    assert app.ok("flush", session_role=role)["flushed_dead"] == FAILED - 1
    assert app.value("SELECT tableowner FROM pg_tables WHERE tablename = 'job_backups'") == role


def test_a_flush_refuses_to_delete_rows_that_its_backup_would_lack(oban):
    oban.sql(
        "CREATE TABLE receipts (job bigint REFERENCES oban_jobs ON DELETE CASCADE); INSERT INTO receipts VALUES (1)"
    )
    assert "rows of receipts" in oban.task("flush")["msg"]
    assert len(oban.rows()) == FAILED


def test_a_job_stays_in_the_backup_while_it_cannot_come_back(graphile):
    graphile.sql(f"UPDATE {graphile.table} SET key = 'k' WHERE id = 1")
    graphile.ok("flush", run_id="f")
    graphile.sql("SELECT graphile_worker.add_job('work', job_key := 'k')")
    assert pick(graphile.ok("restore", run_id="f"), "restored", "excluded") == (FAILED - 1, {"key_in_use": 1})
    graphile.sql("DROP SCHEMA graphile_worker CASCADE")
    assert pick(graphile.ok("restore", run_id="f"), "restored", "excluded") == (0, {"no_table": 1})
    assert graphile.ok("restore", run_id="f", state="discarded")["discarded"] == 1


def test_a_job_that_would_be_pruned_at_once_stays_in_the_backup(oban):
    oban.ok("flush", run_id="f")
    oban.sql("UPDATE outage_recovery.job_backups SET deleted_at = deleted_at - interval '2 days' WHERE number = 1")
    assert pick(oban.ok("restore", run_id="f"), "restored", "excluded") == (FAILED - 1, {"would_be_pruned": 1})
    assert oban.ok("restore", run_id="f", include_expired=True)["restored"] == 1


def test_a_backup_outlasts_a_migration(oban):
    oban.ok("flush", run_id="f")
    oban.sql("ALTER TABLE oban_jobs DROP priority, ADD region text NOT NULL DEFAULT 'eu'")
    oban.ok("restore", run_id="f")
    assert [(row["args"]["n"], row["region"]) for row in oban.rows()] == [(n, "eu") for n in ALL]


def test_format_1_opens(cluster):
    """The sample has a replay `half` of Oban's jobs that stopped at its limit, and a flush `all` of the other jobs."""
    database = cluster.create_database(pgmq=False)
    apps = [App(framework, database) for framework in TABLES]
    for app in apps:
        app.run("install")
    database.sql((ROOT / "tests/samples/job-tables-1/outage_recovery.sql").read_text(encoding="utf-8"))
    app = apps[0]
    assert app.ok("info")["backups"] == ["all"]
    assert app.ok("restore", run_id="all", match={"n": 1}, include_expired=True)["restored"] == 4
    assert app.ok("restore", run_id="all", include_expired=True)["restored"] == 3
    assert app.value("SELECT count(*) FROM procrastinate_events") == 6
    result = app.ok("replay", run_id="half", framework="oban")
    assert pick(result, "replayed", "run_replayed") == (1, 2)
    assert [row["args"]["n"] for row in app.rows()] == [1]
    database.sql("UPDATE outage_recovery.job_format SET version = 2")
    assert "upgrade the collection" in app.task("replay")["msg"]
