from ansible_collections.outage.recovery.hookd.recent_ids import RecentIds, repeatable_id


def test_the_latest_ids_are_always_known_and_the_memory_is_bounded(tmp_path):
    ids = [repeatable_id(str(number)) for number in range(105)]
    for number, hook_id in enumerate(ids):
        recent = RecentIds(str(tmp_path), seconds=60, most=10)
        recent.load([])
        assert all(recent.first(known) == known for known in ids[max(0, number - 10) : number])
        assert not any(map(recent.first, [hook_id, *ids[: max(0, number - 20)]]))
        recent.add([hook_id])
        recent.save()
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 20 * 33


def test_an_id_is_forgotten_after_its_time(tmp_path, monkeypatch):
    def at(seconds):
        monkeypatch.setattr("time.time", lambda: 1_800_000_000 + seconds)
        return repeatable_id("delivery")

    recent = RecentIds(str(tmp_path), seconds=60, most=10)
    recent.add([at(0)])
    assert [recent.first(at(seconds)) for seconds in (-3600, 60, 61)] == [at(0), at(0), None]
