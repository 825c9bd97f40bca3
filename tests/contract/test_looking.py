"""Counts, causes and the export. None of them changes the store."""

import json
import stat

from ansible_collections.outage.recovery.plugins.module_utils._common.times import now, parse_stamp
from tests.contract.rig import Job, jobs, pick


def test_each_queue_is_counted(rig):
    assert rig.ok("info")["failed_jobs"] == 0
    rig.add_failed([Job(0, failed_ago=7200), *jobs(1, 3), Job(3, queue="other")])
    rig.add_live(jobs(4, 6))
    result = rig.ok("info", queues=["work", "other"])
    work, other = pick(result["queues"], "work", "other")
    assert pick(work, "active", "dead", "failed_jobs", "replayable", "excluded") == (2, 3, 3, 3, {})
    assert pick(other, "active", "dead", "failed_jobs") == (0, 1, 1)
    assert pick(result, "failed_jobs", "unknown") == (4, [])
    assert round((now() - parse_stamp(work["oldest_dead"])).total_seconds() / 3600) == 2
    assert rig.ok("info")["failed_jobs"] == 3
    assert rig.state() == ([4, 5], [0, 1, 2])


def test_causes_and_their_ids_are_the_same_on_every_store(rig):
    errors = ["Timeout after 30 s", "No user ann@example.com", "Timeout after 4.5 s", "Timeout after 61 s"]
    rig.add_failed([Job(n, error=error) for n, error in enumerate(errors)])
    causes = rig.ok("info")["queues"]["work"]["causes"]
    assert [pick(cause, "id", "cause", "count") for cause in causes] == [
        ("f2cb87", "Timeout after <n> s", 3),
        ("a4c44d", "No user <n>", 1),
    ]
    assert pick(causes[1]["sample"], "message_id", "actor_name", "error") == (rig.id_of(1), "charge", errors[1])


def test_failures_are_grouped_by_name_or_by_a_field(rig):
    rig.add_failed([*jobs(2), Job(2, "mail", data={"tenant": "zenith"})])
    assert rig.groups(rig.ok("info")["queues"]["work"], "actor_name") == {"charge": 2, "mail": 1}
    tenant = rig.path("tenant")
    assert rig.groups(rig.ok("info", group_by=[tenant])["queues"]["work"], tenant) == {"acme": 2, "zenith": 1}


def test_payloads_appear_only_on_request(rig):
    rig.add_failed(jobs(3, data={"tenant": "confidential"}))
    result = rig.ok("info", samples=2)
    assert len(result["queues"]["work"]["samples"]) == 2
    assert "confidential" not in json.dumps([result, rig.ok("replay", check=True), rig.ok("flush", check=True)])
    assert "confidential" in json.dumps(rig.ok("info", samples=1, payloads=True))


def test_an_export_has_each_failed_job_whole(rig, tmp_path):
    dest = tmp_path / "failed.jsonl"
    rig.add_failed([*jobs(3, data={"tenant": "Zoë", "amount": 2**53 + 1}), Job(3, queue="other")])
    rig.add_live([Job(4)])
    assert pick(rig.ok("export", dest=str(dest), check=True), "changed", "exported") == (True, 3)
    assert not dest.exists()
    assert pick(rig.ok("export", dest=str(dest)), "changed", "exported", "dest") == (True, 3, str(dest))
    lines = [rig.described(json.loads(line)) for line in dest.read_text(encoding="utf-8").splitlines()]
    assert sorted(pick(line, "message_id", "queue", "actor_name", "error") for line in lines) == [
        (rig.id_of(n), "work", "charge", "Timeout after 30 s") for n in range(3)
    ]
    for line in lines:
        assert all(text in json.dumps(line["message"], ensure_ascii=False) for text in ("Zoë", str(2**53 + 1)))
    assert stat.S_IMODE(dest.stat().st_mode) == 0o600
    assert not rig.ok("export", dest=str(dest))["changed"]
    assert rig.state() == ([4], [0, 1, 2])


def test_an_export_overwrites_another_only_by_force(rig, tmp_path):
    dest = tmp_path / "failed.jsonl"
    dest.write_text("the only copy\n")
    rig.add_failed(jobs(3))
    assert "force" in rig.fails("export", dest=str(dest))["msg"]
    assert dest.read_text() == "the only copy\n"
    assert rig.ok("export", dest=str(dest), force=True, limit=2)["exported"] == 2
    assert len(dest.read_text().splitlines()) == 2
