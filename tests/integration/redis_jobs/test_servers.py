"""Servers as teams run them, and as outages leave them."""

from contextlib import ExitStack

import pytest
import trustme

from tests.contract.rig import jobs, pick
from tests.support.ansible import ROOT, run_module
from tests.support.redis_jobs import BullmqJobs, SidekiqJobs
from tests.support.redis_server import RedisServer
from tests.support.waiting import free_port, wait_for


def with_failures(server, kind=SidekiqJobs, count=3):
    store = kind(server.client)
    store.declare("work")
    store.add_failed(jobs(count))
    return store


@pytest.fixture
def login(redis_server):
    def create(*rules):
        redis_server.client.execute_command("ACL", "SETUSER", "ops", "reset", "on", ">s3cr/t@", *rules)
        return {"login_user": "ops", "login_password": "s3cr/t@"}

    yield create
    redis_server.client.acl_deluser("ops")


def documented_rules(purpose):
    page = (ROOT / "docs/redis.md").read_text(encoding="utf-8")
    return (
        next(line for line in page.splitlines() if line.startswith(f"| {purpose} |"))
        .split("`")[1]
        .replace("\\", "")
        .split()
    )


def test_a_database_without_a_framework_is_not_clear(redis_server, task):
    assert "The database is empty" in task("info")["unknown"][0]
    redis_server.client.sadd("resque:queues", "mail")
    redis_server.client.hset("post:1:meta", "version", "2")
    redis_server.client.zadd("players:dead", {"ann": 1})
    found = task("info")
    assert (found["queues"], "No job framework was found" in found["unknown"][0]) == ({}, True)
    assert "No job framework was found" in task.error("replay")


def test_tls_with_a_client_certificate_and_a_unix_socket(task, tmp_path):
    authority, port = trustme.CA(), free_port()
    files = {name: str(tmp_path / name) for name in ("ca", "server", "client")}
    authority.cert_pem.write_to_path(files["ca"])
    for name in ("server", "client"):
        authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(files[name])
    settings = [f"tls-{name}-file {files['server']}" for name in ("cert", "key")]
    with RedisServer(f"tls-port {port}", f"tls-ca-cert-file {files['ca']}", *settings) as server:
        with_failures(server)
        trusting = {"ca_cert": files["ca"], "client_cert": files["client"], "timeout": 2}
        assert task("replay", url=f"redis://localhost:{port}", limit=1, **trusting)["replayed"] == 1
        assert task("info", url=f"unix://{server.socket}?db=0")["failed_jobs"] == 2
        unverified = f"rediss://127.0.0.1:{port}?ssl_cert_reqs=none"
        assert task("info", url=unverified, client_cert=files["client"])["failed_jobs"] == 2
        assert "CERTIFICATE_VERIFY_FAILED" in task.error("info", url=unverified, **trusting)
        assert "ca_cert" in task.error("info", url=f"rediss://localhost:{port}")
        assert "CERTIFICATE_VERIFY_FAILED" in task.error("info", url=f"rediss://127.0.0.1:{port}", **trusting)
        assert "not encrypted" in task.error("info", url=f"unix://{server.socket}", **trusting)


def test_the_documented_rights_are_enough(redis_server, task, login):
    with_failures(redis_server, BullmqJobs)
    assert task("info", **login(*documented_rules("look")))["failed_jobs"] == 3
    assert "rights" in task.error("replay", **login(*documented_rules("look")))
    writer = login(*documented_rules("change"))
    assert task("flush", run_id="f", **writer)["flushed_dead"] == task("restore", run_id="f", **writer)["restored"] == 3
    assert task("replay", **writer)["replayed"] == 3


def test_a_login_without_info_cannot_know_that_a_backup_is_safe(redis_server, task, login):
    with_failures(redis_server, BullmqJobs)
    user = login("~*", "+@all", "-@dangerous")
    assert "INFO" in task.error("flush", **user)
    assert task("replay", run_id="r", **user)["replayed"] == 3
    assert pick(task("info", **user)["queues"]["work"], "active", "stalled") == (3, 3)


@pytest.mark.parametrize("denied", ["-zrem", "-lpush", "-xadd", "-xtrim", "-rpush"])
def test_a_script_that_would_fail_halfway_changes_nothing(redis_server, task, login, denied):
    with_failures(redis_server, BullmqJobs)
    before = redis_server.contents()
    assert denied[1:].upper() in task.error("replay", **login("~*", "+@all", denied))
    assert redis_server.contents() == before


def test_no_error_shows_the_password(redis_server):
    wrong = run_module("jobs_info", url=redis_server.url.replace("//", "//ops:hunter2@"))
    assert ("login_password" in wrong["msg"], "hunter2" in str(wrong)) == (True, False)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("redis://ops:hunter2@127.0.0.1:{port}/zero", "cannot be read"),
        ("redis://ops:hunter2/x@127.0.0.1:{port}", "cannot be read"),
        ("redis://127.0.0.1:{port}?hunter2=1", "cannot be read"),
        ("redis://127.0.0.1:{port}/99", "number of the database"),
        ("redis+sentinel://127.0.0.1:{port}", "Sentinel"),
    ],
)
def test_a_bad_url(redis_server, task, url, said):
    message = task.error("info", url=url.format(port=redis_server.port))
    assert (said in message, "hunter2" in message) == (True, False)


def test_a_replica_is_read_and_never_written(redis_server, task):
    with_failures(redis_server)
    redis_server.client.config_set("repl-diskless-sync-delay", 0)
    with RedisServer(f"replicaof 127.0.0.1 {redis_server.port}", "replica-read-only no") as replica:
        wait_for(lambda: replica.client.info()["master_link_status"] == "up")
        assert pick(task("info", url=replica.url), "failed_jobs", "unknown") == (3, [])
        for operation in ("replay", "flush", "restore"):
            assert "is a replica" in task.error(operation, url=replica.url, run_id="r")
        replica.client.config_set("masterauth", "wrong")
        redis_server.client.client_kill_filter(_type="slave")
        assert "not known to be current" in wait_for(lambda: task("info", url=replica.url)["unknown"])[0]


def test_cluster_and_sentinel_are_refused_by_name(task):
    with ExitStack() as stack:
        cluster = stack.enter_context(RedisServer("cluster-enabled yes", f"cluster-port {free_port()}"))
        sentinel = stack.enter_context(RedisServer(sentinel=True))
        assert "Redis Cluster" in task.error("info", url=cluster.url)
        assert "Redis Sentinel" in task.error("info", url=sentinel.url)


def test_a_full_server_refuses_all_but_what_frees_memory(redis_server, task):
    store = with_failures(redis_server, BullmqJobs, 4)
    task("flush", run_id="f", limit=1)
    before = redis_server.contents()
    redis_server.client.config_set("maxmemory", 1)
    for operation, options in [("replay", {}), ("flush", {}), ("restore", {"run_id": "f"})]:
        assert "It is full" in task.error(operation, **options)
    assert redis_server.contents() == before
    assert task("restore", run_id="f", state="discarded")["discarded"] == 1
    assert (task("flush", backup=False)["flushed_dead"], store.failed("work")) == (3, [])


def test_a_primary_that_takes_no_writes_loses_nothing(task):
    with RedisServer() as server:
        with_failures(server)
        task("replay", url=server.url, run_id="r", limit=1)
        before = server.contents(own=True)
        server.client.config_set("min-replicas-to-write", 1)
        for operation, run_id in (("replay", "r"), ("replay", "new"), ("flush", "f")):
            assert "too few replicas" in task.error(operation, url=server.url, run_id=run_id)
        assert server.contents(own=True) == before


def test_a_server_that_is_loading(task):
    with RedisServer("key-load-delay 20000", "loading-process-events-interval-bytes 1024") as server:
        with_failures(server, BullmqJobs, 1000)
        server.client.save()
        server.kill()
        server.start(until_loaded=False)
        assert "still loading" in task.error("info", url=server.url)


def test_nothing_is_kept_where_it_could_be_evicted(redis_server, task):
    with_failures(redis_server)
    redis_server.client.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    assert "might evict the backup" in task.error("flush")
    assert "might evict the record" in task.error("replay", run_id="r")
    assert "eviction" in [problem["kind"] for problem in task("info")["problems"]]
    assert task("replay", limit=1)["replayed"] == 1
    assert task("flush", run_id="f", accept_eviction=True)["flushed_dead"] == 2

    redis_server.client.delete("outage.recovery:backup:f")
    assert "2 jobs of the backup 'f' were deleted or evicted" in str(task("info")["problems"])
    assert "deleted or evicted" in task.error("restore", run_id="f")
    task("restore", run_id="f", state="discarded")
    assert task("info")["backups"] == []
