import json

from tests.support.ansible import COLLECTIONS, run_module, run_tasks
from tests.support.rabbitmq import job, on
from tests.support.rabbitmq_node import PASSWORD, USER
from tests.support.waiting import free_port

WORK = {"queues": ["work"]}


def test_tls_checks_the_broker_and_shows_a_certificate(vhost):
    vhost.work_queue()
    vhost.dead_letters([job(1), b"x" * 3_000_000])
    home = vhost.node.home
    login = {"login_user": USER, "login_password": PASSWORD, "login_protocol": "amqps", "vhost": vhost.name, **WORK}
    login.update(login_host="127.0.0.1", login_port=vhost.node.ports["tls"], client_cert=home / "client.pem")
    trusting = {**login, "ca_cert": home / "ca.pem"}
    assert "certificate verify failed" in run_module("rabbitmq_replay", **login)["msg"]
    assert "mismatch" in run_module("rabbitmq_replay", **{**trusting, "login_host": "localhost"})["msg"]
    assert "password in clear text" in run_module("rabbitmq_replay", **trusting, **vhost.managed)["msg"]
    assert run_module("rabbitmq_replay", **trusting)["replayed"] == 2


def test_the_rights_that_the_manual_lists_are_enough(vhost):
    vhost.work_queue(kind="quorum")
    vhost.dead_letters(map(job, range(3)))
    own = r"^outage\.recovery\."
    url = vhost.new_user("management", configure=own, write=r"^amq\.default$", read=rf"{own}|^work(\.[DX]Q)?$")
    options = {"url": url, **WORK, **vhost.managed}
    assert vhost.ok("info", **options)["failed_jobs"] == 3
    assert vhost.ok("replay", run_id="r", **options)["warnings"] == []
    assert vhost.ok("flush", run_id="f", backup=True, **options)["flushed_active"] == 3
    assert vhost.ok("restore", url=url, run_id="f")["restored"] == 3


def test_fewer_rights_are_told_and_lose_nothing(vhost):
    vhost.work_queue()
    vhost.dead_letters(map(job, range(3)))
    vhost.dead_letters([job(3)], user_id=USER)
    reader = vhost.new_user(configure="", write="", read="^work")
    info = vhost.ok("info", url=reader, **WORK, **vhost.managed)
    assert (info["failed_jobs"], info["alarms"], "tag `management`" in info["warnings"][0]) == (4, None, True)
    assert "amq.default" in vhost.run("replay", url=reader, **WORK)["msg"]

    writer = vhost.new_user(configure="", write=r"^amq\.default$", read="^work")
    assert "which run_id needs" in vhost.run("replay", url=writer, run_id="r", **WORK)["msg"]
    assert "or pass `backup: false`" in vhost.run("replay", url=writer, **WORK)["msg"]
    result = vhost.ok("replay", url=writer, backup=False, **WORK)
    assert (result["replayed"], result["excluded"], "can be repeated" in result["warnings"][0]) == (
        3,
        {"user_id": 1},
        True,
    )
    assert vhost.depths("work", "work.XQ") == [3, 1]


@on("4")
def test_errors_say_what_is_wrong_and_hold_no_password(vhost, tmp_path):
    (tmp_path / "amqp.py").write_text("raise ImportError")
    for options, message in [
        ({"url": vhost.url_for(password="wrong-s3cret")}, "refused the login of the user 'admin'"),
        ({"url": vhost.url_for(port=free_port())}, "Connection refused"),
        ({"url": vhost.url_for(port=vhost.node.ports["http"]), "timeout": 1}, "its AMQP port"),
        ({"url": vhost.url + "x"}, "has no virtual host"),
        ({"url": vhost.url_for(password="a/s3cret")}, "write / as %2F"),
        ({"url": vhost.new_user().rpartition("/")[0]}, "no permissions in the virtual host '/'"),
        ({"ca_cert": vhost.node.home / "ca.pem", **vhost.managed}, "TLS is off"),
        ({"url": None}, "No broker is named"),
        ({"management_url": f"http://u:s3cret@127.0.0.1:{free_port()}"}, "Cannot use the management API"),
        ({"env": {"PYTHONPATH": f"{tmp_path}:{COLLECTIONS}"}}, "Python library (amqp)"),
    ]:
        result = vhost.run("replay", **WORK, **options)
        assert (message in result["msg"], "s3cret" in json.dumps(result)) == (True, False), result


@on("4")
def test_a_playbook_runs_each_module(vhost, tmp_path):
    vhost.work_queue()
    vhost.dead_letters([job(1), b"\xff"], application_headers={"raw": b"\xfe"})
    info, export, flush, restore, replay = run_tasks(
        {"outage.recovery.rabbitmq_info": {**WORK, "samples": 2, "payloads": True}},
        {"outage.recovery.rabbitmq_export": {**WORK, "dest": str(tmp_path / "dead.jsonl")}},
        {"outage.recovery.rabbitmq_flush": {**WORK, "run_id": "f", "backup": True}},
        {"outage.recovery.rabbitmq_restore": {"run_id": "f"}},
        {"outage.recovery.rabbitmq_replay": WORK},
        env={"RABBITMQ_URL": vhost.url},
    )
    counts = info["failed_jobs"], export["exported"], flush["flushed_dead"], restore["restored"], replay["replayed"]
    assert counts == (2,) * 5


@on("4")
def test_a_login_that_may_not_publish_takes_no_message(vhost):
    vhost.work_queue(kind="quorum")
    vhost.publish("work.XQ", map(job, range(5)))
    url = vhost.new_user(configure="", write="^work", read="^work")
    for options in ({}, {"backup": False}):
        assert "may not publish" in vhost.run("replay", url=url, **options, **WORK)["msg"]
    assert [message.delivery_info["redelivered"] for message in vhost.drain("work.XQ")] == [False] * 5


@on("4")
def test_the_rights_for_a_routing_key(vhost):
    vhost.work_queue()
    vhost.declare("audit")
    vhost.exchange("shop", "topic", ("order.*", "work"), ("#", "audit"))
    vhost.publish("order.paid", [job(1)], "shop")
    vhost.publish("work", [job(2)])
    vhost.fail_all()
    own = r"^outage\.recovery\."
    rights = {"configure": own, "read": f"{own}|^work"}
    narrow = vhost.ok("replay", url=vhost.new_user(write=r"^amq\.default$", **rights), **WORK)
    assert (narrow["replayed"], narrow["excluded"]) == (1, {"no_rights": 1})
    assert (
        vhost.ok("replay", url=vhost.new_user(write=rf"^amq\.default$|{own}|^work", **rights), **WORK)["replayed"] == 1
    )


@on("4")
def test_messages_of_another_user_stay_and_looks_stop_using_their_deliveries(vhost):
    vhost.work_queue(kind="quorum")
    vhost.dead_letters([job(1)], user_id=USER)
    vhost.dead_letters([job(2)])
    url = vhost.new_user()
    first, second = (vhost.ok("info", url=url, samples=1, **WORK) for dummy in range(2))
    assert (first["queues"]["work"]["examined"], "another user's user_id" in second["warnings"][0]) == (2, True)
    result = vhost.ok("replay", url=url, **WORK)
    assert (result["replayed"], result["excluded"], vhost.depths("work", "work.XQ")) == (1, {"user_id": 1}, [1, 1])
