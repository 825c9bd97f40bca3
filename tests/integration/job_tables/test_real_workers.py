"""Each framework's own worker fails the jobs, and runs them after the replay."""

import json
import re
import time

import pytest

from ansible_collections.outage.recovery.plugins.module_utils._common.times import parse_stamp
from tests.contract.rig import pick
from tests.support.ansible import start_module
from tests.support.job_tables import FAILED, App, copy_of, enqueue
from tests.support.waiting import wait_for

HOUR = 3600
MESSAGE = re.compile("Timeout after <n> s|Card declined")  # Oban's versions put different words round it.
STAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(\+00:00)?")


def boss_version(app):
    return app.value("SELECT version FROM pgboss.version")


def test_failures_are_shown_by_cause_with_their_times(app):
    queue = app.queue()
    assert pick(queue, "framework", "dead", "replayable", "active", "held") == (app.framework, FAILED, FAILED, 0, 0)
    if app.framework == "procrastinate":
        tasks = queue["groups"]["actor_name"]
        expected = [(f"an error in {task} that was not recorded", n) for task, n in tasks.items()]
        assert sorted((one["cause"], one["count"]) for one in queue["causes"]) == sorted(expected) != []
    else:
        causes = {MESSAGE.search(one["cause"])[0]: one["count"] for one in queue["causes"]}
        assert causes == {"Timeout after <n> s": 4, "Card declined": 2}
    failed = parse_stamp(queue["oldest_dead"]).timestamp()
    assert time.time() - HOUR < failed <= time.time()
    kept = queue["expires_at"] and round((parse_stamp(queue["expires_at"]).timestamp() - failed) / HOUR)
    is_boss_10 = app.framework == "pg-boss" and boss_version(app) <= 24
    assert kept == (12 + 7 * 24 if is_boss_10 else {"oban": 24, "pg-boss": 7 * 24}.get(app.framework))
    assert ("cannot be read" in str(app.ok("info")["unseen"])) == (is_boss_10 or app.framework == "oban")


def test_a_killed_and_resumed_replay_makes_the_worker_run_each_job_once(app):
    run = {"all_queues": True, "run_id": "r", "batch_size": 1}
    with start_module("jobs_replay", url=app.dsn, rate=0.01, **run) as process:
        wait_for(lambda: app.queue()["active"])
        process.kill()
    app.run("work")
    assert len(app.ran()) == 1
    result = app.ok("replay", **run)
    assert pick(result, "replayed", "run_replayed") == (FAILED - 1, FAILED)
    assert app.fates(result["receipt"]) == {"waiting": FAILED - 1}
    app.run("work")
    assert app.fates(result["receipt"]) == {"succeeded": FAILED - 1}
    assert (app.ok("replay")["changed"], app.ran()) == (False, list(range(FAILED)))


def test_a_job_that_fails_again_is_left_by_its_run_and_seen_by_the_follow_up(app):
    receipt = app.ok("replay", run_id="r", patch={"mended": True})["receipt"]
    app.fail("work")
    assert app.fates(receipt) == {"failed_again": FAILED}
    assert not app.ok("replay", run_id="r", patch={"mended": True})["changed"]
    assert pick(app.queue(match={"mended": True}, max_replays=1), "failed_jobs", "excluded") == (6, {"max_replays": 6})
    app.ok("flush")
    assert app.fates(receipt) == {"failed_again": FAILED}


def test_the_rows_are_those_that_the_frameworks_own_retry_leaves(app):
    tables = [app.table, *["procrastinate_events"] * (app.framework == "procrastinate")]
    known = {found[0] for table in tables for found in STAMP.finditer(json.dumps(app.rows(table)))}

    def rows(one):
        """A new time is given as whole hours from now. An event's id depends on the order of the jobs."""

        def relative(found):
            return found[0] if found[0] in known else str(round((parse_stamp(found[0]).timestamp() - now) / HOUR))

        now = time.time()
        found = [row if table == app.table else {**row, "id": 0} for table in tables for row in one.rows(table)]
        # Graphile Worker's updated_at is the only sign that a job was replaced, so a replay leaves it.
        found = [{**row, "updated_at": None} for row in found]
        return sorted(STAMP.sub(relative, json.dumps(row)) for row in found)

    other, before = App(app.framework, copy_of(app.database)), rows(app)
    other.run(("retry", [str(row["id"]) for row in other.rows()]))
    app.ok("replay")
    assert rows(app) == rows(other) != before
    other.database.drop()


def test_a_flush_is_undone_to_the_last_column(app):
    tables = [app.table, *["procrastinate_events"] * (app.framework == "procrastinate")]
    before = list(map(app.rows, tables))
    assert app.ok("flush", run_id="f", batch_size=4)["flushed_dead"] == FAILED
    assert not any(map(app.rows, tables))
    assert app.ok("restore", run_id="f", batch_size=4)["restored"] == FAILED
    assert list(map(app.rows, tables)) == before


def test_a_restored_job_runs_although_its_task_was_cleaned_up(graphile):
    graphile.sql(f"""UPDATE {graphile.table} SET payload = '{{"n": 0,  "text": "\\u0000"}}' WHERE id = 1""")
    graphile.ok("flush", run_id="f")
    graphile.run("clean")
    assert graphile.rows("graphile_worker._private_tasks") == []
    graphile.ok("restore", run_id="f")
    assert graphile.value(f"SELECT payload::text FROM {graphile.table} WHERE id = 1") == '{"n": 0,  "text": "\\u0000"}'
    assert graphile.value("SELECT count(*) FROM graphile_worker.jobs WHERE queue_name = 'odd'") == 3
    graphile.ok("replay")
    graphile.run("work")
    assert graphile.ran() == list(range(FAILED))


def test_a_job_with_a_waiting_or_newer_twin_stays_and_the_others_go_on(app):
    app.fail(enqueue(10, key="a"), enqueue(11, key="b"), enqueue(12, key="c"), "work")
    app.run(enqueue(21, key="b"), "work")
    app.run(enqueue(20, key="a"))  # In a process of its own, since pg-boss's worker would take it as that one ends.
    # A new job of Graphile Worker takes the old one's key away.
    left = {"superseded": 2} if app.framework == "graphile-worker" else {"twin_waiting": 1, "superseded": 1}
    assert app.queue("unique" if app.framework == "pg-boss" else "work")["excluded"] == left
    for check in (True, False):
        assert pick(app.ok("replay", check=check), "replayed", "excluded") == (FAILED + 1, left)
    assert app.ok("replay", include_superseded=True, match={"n": 11})["replayed"] == 1
    app.run("work")
    assert app.ran() == [*range(FAILED), 11, 12, 20, 21]


def test_a_job_that_was_replaced_while_it_ran_stays_also_once_its_successor_is_gone(graphile):
    graphile.fail(enqueue(10, key="k", replacedBy={"n": 20}), "work")
    graphile.sql(f"UPDATE {graphile.table} SET run_at = now() WHERE key = 'k'")
    graphile.run("work")
    assert graphile.ran() == [20]
    assert pick(graphile.ok("replay"), "replayed", "excluded") == (FAILED, {"superseded": 1})
    graphile.fail("work")  # A replay does not make the others look replaced.
    assert pick(graphile.ok("replay"), "replayed", "excluded") == (FAILED, {"superseded": 1})


def test_failures_that_pg_boss_has_archived_are_failures_still(new_app):
    boss = new_app("pg-boss-10")
    boss.fail(enqueue(10, key="a"), enqueue(11, queue="lettered"), "work")
    boss.run(enqueue(20, key="a"), "work")
    older = ", ".join(f"{name} = {name} - interval '2 days'" for name in ("created_on", "completed_on"))
    boss.sql(f"UPDATE pgboss.job SET {older} WHERE data ->> 'n' <> '0'")
    boss.run("maintain")
    assert boss.value("SELECT count(*) FROM pgboss.archive WHERE state = 'failed'") == FAILED + 1
    assert pick(boss.queue(), "failed_jobs", "examined", "excluded") == (FAILED, FAILED, {"expired": FAILED - 1})
    assert (boss.ok("info")["failed_jobs"], boss.queue("dead")["active"]) == (FAILED + 2, 0)

    assert boss.ok("flush", run_id="f")["flushed_dead"] == FAILED + 2
    assert boss.ok("info")["failed_jobs"] == 0
    assert boss.ok("restore", run_id="f")["restored"] == FAILED + 2
    boss.run("maintain")
    result = boss.ok("replay", refresh_timestamp=True)
    assert pick(result, "replayed", "excluded") == (FAILED + 1, {"superseded": 1})
    boss.run("maintain", "work", ("work", ["dead"]))
    assert (boss.ran(), boss.ok("info")["failed_jobs"]) == ([*range(FAILED), 11, 20], 1)


def test_a_dead_lettered_failure_counts_once_and_runs_once(boss):
    boss.fail(enqueue(10, queue="lettered"), enqueue(11, queue="lettered"), "work")
    copies = "SELECT (data ->> 'n')::int FROM pgboss.job WHERE name = 'dead' ORDER BY 1"
    assert (boss.sql(copies), boss.queue("lettered")["dead"], boss.queue("dead")["active"]) == ([(10,), (11,)], 2, 0)
    before = boss.rows()
    assert (boss.ok("flush", queues=["lettered"], run_id="f")["flushed_dead"], boss.sql(copies)) == (2, [])
    boss.ok("restore", run_id="f")
    assert boss.rows() == before
    assert (boss.ok("replay", match={"n": 10})["replayed"], boss.sql(copies)) == (1, [(11,)])
    boss.run(("work", ["dead"]))
    assert pick(boss.ok("replay", queues=["lettered"]), "replayed", "excluded") == (0, {"dead_letter_taken": 1})
    boss.run("work")
    assert boss.ran() == [10, 11]


def test_equal_jobs_that_failed_together_each_keep_their_dead_letter(new_app):
    boss = new_app("pg-boss-10")
    boss.run(*[enqueue(10, queue="lettered")] * 4, ("failTogether", "lettered"))
    before, copies = boss.rows(), "SELECT count(*) FROM pgboss.job WHERE name = 'dead' AND state = 'created'"
    assert (boss.ok("flush", queues=["lettered"], run_id="f", limit=2)["flushed_dead"], boss.value(copies)) == (2, 2)
    boss.ok("restore", run_id="f")
    assert boss.rows() == before
    for left in (3, 2):
        assert (boss.ok("replay", queues=["lettered"], limit=1)["replayed"], boss.value(copies)) == (1, left)
    boss.sql("DELETE FROM pgboss.job WHERE id = (SELECT id FROM pgboss.job WHERE name = 'dead' LIMIT 1)")
    assert pick(boss.ok("replay", queues=["lettered"]), "replayed", "excluded") == (0, {"dead_letter_taken": 2})


def test_a_failure_whose_dead_letter_was_redriven_is_never_replayed(boss):
    if boss_version(boss) <= 26:
        pytest.skip("redrive() came with pg-boss 12")
    boss.fail(enqueue(10, queue="lettered"), "work")
    boss.run("redrive")
    result = boss.ok("replay", queues=["lettered"], include_superseded=True)
    assert pick(result, "replayed", "excluded") == (0, {"redriven": 1})


def test_pg_boss_does_not_delete_a_replayed_job_as_too_old(boss):
    boss.sql("UPDATE pgboss.job SET start_after = now() - interval '15 days', keep_until = now() - interval '1 day'")
    if boss_version(boss) <= 26:  # Its own retry leaves keep_until.
        assert pick(boss.ok("replay"), "replayed", "excluded") == (0, {"expired": FAILED})
    assert boss.ok("replay", refresh_timestamp=True)["replayed"] == FAILED
    assert boss.value("SELECT bool_and(keep_until > now() + interval '13 days') FROM pgboss.job")


HOLD = {
    "oban": "state = 'executing', attempted_at = timezone('UTC', now()) - interval '{0}'",
    "pg-boss": "state = 'active', started_on = now() - interval '{0}'",
    "graphile-worker": "locked_by = 'gone', locked_at = now() - interval '{0}'",
    "procrastinate": "status = 'doing'",
}


def test_a_dead_workers_job_is_named_and_not_replayed(app):
    job = app.rows()[0]["id"]
    app.sql(f"UPDATE {app.table} SET {HOLD[app.framework].format('5 hours')} WHERE id = %s", [job])
    (problem,) = app.ok("info")["problems"]
    assert (problem["kind"], f"(ids {job})" in problem["detail"]) == ("orphaned", True)
    assert pick(app.queue(), "held", "orphaned", "dead") == (1, 1, FAILED - 1)
    assert app.ok("replay")["replayed"] == FAILED - 1
    if app.framework == "procrastinate":
        app.sql("INSERT INTO procrastinate_workers DEFAULT VALUES")
        app.sql("UPDATE procrastinate_jobs SET worker_id = (SELECT max(id) FROM procrastinate_workers)")
    app.sql(f"UPDATE {app.table} SET {HOLD[app.framework].format('1 s')} WHERE id = %s", [job])
    assert (app.queue()["orphaned"], app.ok("info")["problems"]) == (0, [])


def test_due_jobs_are_stalled_unless_a_worker_has_lately_started_one(app):
    due = {"pg-boss": "start_after", "graphile-worker": "run_at"}.get(app.framework, "scheduled_at")
    started = {"oban": "attempted_at", "pg-boss": "started_on"}.get(app.framework)
    app.ok("replay")
    app.sql("UPDATE procrastinate_events SET at = at - interval '2 days'" * (app.framework == "procrastinate"))
    app.sql(f"UPDATE {app.table} SET {started} = {started} - interval '2 days'" * bool(started))
    assert pick(app.queue(stalled_after="15m"), "active", "stalled") == (FAILED, 0)
    app.sql("DELETE FROM oban_producers" * (app.framework == "oban"))
    app.sql("DELETE FROM procrastinate_workers" * (app.framework == "procrastinate"))
    assert app.queue()["stalled"] == (FAILED if app.framework in ("oban", "procrastinate") else 0)
    app.sql(f"UPDATE {app.table} SET {due} = {due} - interval '1 day'")
    assert (app.queue()["stalled"], app.queue(stalled_after="unlimited")["stalled"]) == (FAILED, 0)
    app.sql(f"UPDATE {app.table} SET {HOLD[app.framework].format('1 s')} WHERE id = %s", [app.rows()[0]["id"]])
    assert pick(app.queue(stalled_after="15m"), "active", "stalled") == (FAILED - 1, 0)


@pytest.mark.parametrize(("running_was_due", "stalled"), [("2 hours", 0), ("1 minute", FAILED)])
def test_a_graphile_task_is_stalled_only_once_workers_have_passed_it_by(graphile, running_was_due, stalled):
    graphile.ok("replay")
    graphile.sql(f"UPDATE {graphile.table} SET run_at = now() - interval '1 hour'")
    graphile.sql("SELECT graphile_worker.add_job('other', run_at := now() - %s::interval)", [running_was_due])
    newest = graphile.rows()[-1]["id"]
    graphile.sql(f"UPDATE {graphile.table} SET {HOLD[graphile.framework].format('1 s')} WHERE id = %s", [newest])
    assert graphile.queue()["stalled"] == stalled
