"""Job tables through the playbooks, from one connection string to done."""

import shlex
import sys

import pytest

from tests.support.job_tables import FAILED, App, enqueue


def one_line(fleet, app, playbook, *more, status=0):
    line = f"ansible-playbook -i localhost, outage.recovery.{playbook} -e recovery_dsn={app.dsn}"
    return fleet.paste(f"{line} {shlex.join(more)}", playbook, status)


@pytest.mark.pastes("replay_cause", "undo")
def test_one_dsn_is_enough_in_a_database_without_pgmq(fleet, cluster):
    app = App.after_outage(cluster, "oban")
    gate = one_line(fleet, app, "gate", status=2)
    assert f"{FAILED} failed jobs" in gate.problems["localhost"] and "PGMQ" not in gate.output
    timeouts, declined = gate.cause("Timeout"), gate.cause("Card declined")
    assert (timeouts["count"], declined["count"]) == (4, 2)

    assert fleet.paste(timeouts["replays"][0]["commands"][0]).account == {"found": 4, "delivered": 4}
    app.run("work")
    assert app.ran() == [1, 2, 4, 5]

    flush = one_line(fleet, app, "flush", "-e", f"recovery_cause={declined['id']}")
    assert (flush.account["flushed"], app.queue()["dead"]) == (2, 0)
    assert fleet.paste(flush.on("undo")[0], "restore").account["restored"] == 2
    assert app.queue()["dead"] == 2


def test_beside_pgmq_job_tables_are_counted_and_recovered_only_if_named(fleet, billing):
    app = App("procrastinate", billing.database)
    app.sql("CREATE TABLE outage ()")
    app.fail("install", enqueue(1), enqueue(2), "work")
    billing.fail_many(3)
    server = {"login_host": "127.0.0.1", "login_port": app.database.cluster.port, "login_user": "postgres"}
    server["login_db"] = app.database.name

    fleet.add("web1", databases=[{**server, "all_queues": True, "patch": {"kwargs": {"mended": True}}}])
    run = fleet.run("recover", status=2)
    assert (run.account, billing.depth(), app.queue()["dead"]) == ({"found": 5, "delivered": 3, "remaining": 2}, 3, 2)

    fleet.add("web1", databases=[{**server, "queues": ["billing"]}, {**server, "framework": "procrastinate"}])
    run = fleet.run("recover")
    assert (run.account, len(run.stores), app.queue()["active"]) == ({"found": 2, "delivered": 2}, 2, 2)


def test_an_empty_job_table_is_clear_and_a_database_with_nothing_is_not(fleet, cluster):
    app, bare = App.after_outage(cluster, "oban"), cluster.create_database(pgmq=False)
    app.sql("DELETE FROM oban_jobs")
    fleet.variables["ansible_python_interpreter"] = sys.executable
    for host, dsn in (("web1", app.dsn), ("web2", bare.dsn), ("web3", f"{bare.dsn}_misspelt")):
        fleet.add(host, databases=[{"dsn": dsn}])
    run = fleet.run("gate", status=2)
    assert (sorted(run.problems), len(run.stores)) == (["web2", "web3"], 3)
    assert "has no PGMQ" in run.problems["web2"]
