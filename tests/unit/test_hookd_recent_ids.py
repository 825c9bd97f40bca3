from ansible_collections.outage.recovery.hookd.config import parse_config
from ansible_collections.outage.recovery.hookd.recent_ids import RecentIds, id_after, repeatable_id
from ansible_collections.outage.recovery.hookd.repeats import Repeats
from ansible_collections.outage.recovery.hookd.serials import file_name


def test_the_latest_ids_are_always_known_and_the_memory_is_bounded(tmp_path):
    ids = [repeatable_id(str(number)) for number in range(105)]
    for number, hook_id in enumerate(ids):
        recent = RecentIds(str(tmp_path), most=10)
        recent.load([])
        assert all(recent.latest(known) == known for known in ids[max(0, number - 10) : number])
        assert not any(map(recent.latest, [hook_id, *ids[: max(0, number - 20)]]))
        recent.add([hook_id])
        recent.save()
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 20 * 33


def test_a_dismissal_and_a_later_copy_outlast_a_kill(tmp_path):
    def reloaded(*in_newest_file):
        recent = RecentIds(str(tmp_path), most=10)
        recent.load(in_newest_file)
        return recent

    first = repeatable_id("delivery")
    second = id_after(first, first)
    recent = reloaded(first)
    recent.dismiss(first)
    recent.save()
    assert reloaded(first).is_dismissed(first)
    recent = reloaded(first, second)
    recent.dismiss(first)
    assert (recent.latest(first), recent.is_dismissed(second)) == (second, False)


def test_an_id_is_forgotten_after_its_time_unless_its_webhook_may_be_waiting(tmp_path, monkeypatch):
    def at(seconds):
        monkeypatch.setattr("time.time", lambda: 1_800_000_000 + seconds)
        return repeatable_id("delivery")

    def are_repeats(**options):
        route = {"mode": "webhook", "dedupe_for": "1m", "receiver": {"type": "command", "argv": ["true"]}, **options}
        repeats = Repeats(parse_config({"state_dir": str(tmp_path), "routes": {"a": route}}).routes[0])
        return [repeats.is_repeat(at(seconds), at(0)) for seconds in (-3600, 60, 61)]

    journal = tmp_path / "a/journal"
    journal.mkdir(parents=True)
    (journal / file_name(1_800_000_030 * 10**9)).touch()
    assert are_repeats() == [True, True, False]
    (journal / file_name(1_800_000_001 * 10**9)).touch()
    assert are_repeats() == [True, True, True]
    assert are_repeats(dedupe_header="X-Order") == [True, True, False]
