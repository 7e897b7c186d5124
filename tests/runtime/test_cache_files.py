import json
import os

from oneshot_jax.runtime import cache_files


def test_what_was_used_longest_ago_goes_first_and_strangers_stay(own_cache, monkeypatch):
    monkeypatch.setenv("ONESHOT_MAX_CACHE_BYTES", "50000")
    paths = [own_cache / "features" / f"{n:032}" for n in range(7)]
    (own_cache / "runs").mkdir(parents=True)
    (stranger := own_cache / "runs/thesis.txt").write_bytes(bytes(90_000))
    for number, path in enumerate(paths):
        cache_files.write_bytes(path, bytes(10_000))
        os.utime(path, (number, number))
        assert cache_files.read_bytes(paths[0])
    assert [number for number, path in enumerate(paths) if path.exists()] == [0, 4, 5, 6]
    assert stranger.exists()


def test_the_command_shows_and_clears_all_but_data_and_strangers(own_cache, cli):
    cache_files.write_bytes(own_cache / "features" / ("a" * 32) / ("b" * 32), bytes(996))
    kept = [own_cache / "data/coil-100/coil-100.zip", own_cache / "features/notes.txt"]
    for path in kept:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"mine")
    parts = json.loads(cli("cache", "--json")[1])["parts"]
    assert (parts["features"], parts["data"]) == ({"files": 1, "bytes": 1000}, {"files": 1, "bytes": 4})
    assert "ONESHOT_MAX_CACHE_BYTES" in cli("cache", "--clear")[1]
    assert {path for path in own_cache.glob("*/**/*") if path.name != "coil-100"} == set(kept)
    assert cli("cache", "--clear-data")[0] == 0
    assert [path.exists() for path in kept] == [False, True]
