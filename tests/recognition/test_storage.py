import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, factors, scenery
from PIL import Image

import oneshot_jax as oneshot
from oneshot_jax.recognition import model_file
from oneshot_jax.runtime import cache
from oneshot_jax.signals import Regions

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture
def saved(taught, tmp_path):
    taught.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format*/*.safetensors")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_saved_models_go_on_giving_their_scores(path, request):
    if path.stem == "star":
        request.getfixturevalue("dinov2")
    recorded, recognizer = np.load(path.with_suffix(".npz")), oneshot.load(path)
    np.testing.assert_allclose(factors(recognizer, recorded["queries"]), recorded["scores"], rtol=1e-3, atol=1e-2)
    assert recognizer.learn("first", recorded["queries"][0]).labels == {"first": 2, "second": 1}


def test_every_model_has_a_fixture():
    from oneshot_jax.runtime import registry

    paths = (FIXTURES / f"format{model_file.FORMAT}").glob("*.safetensors")
    kinds = {model_file.read(path)[0]["config"]["model"]["kind"] for path in paths}
    # Those that are only functions are saved as any program is.
    assert kinds == {name for name in registry.names("models") if isinstance(registry.load("models", name), type)}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-100], "cut short"),
        (lambda content: content[:200], "cut short"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum"),
        (lambda content: b"", "not a saved oneshot model"),
        (lambda content: b"\x89PNG and so on, at length", "not a saved oneshot model"),
        (lambda content: safetensors.numpy.save({"a": np.ones(2)}), "safetensors file, but not"),
        (
            lambda content: safetensors.numpy.save({}, {"oneshot_jax": json.dumps({"format": 99})}),
            "format 99.*newer",
        ),
    ],
)
def test_a_bad_file_gets_a_message_that_says_which_fault(saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(oneshot.OneshotError, match=message):
        oneshot.load(saved)


def test_a_missing_plugin_is_named_and_a_local_one_needs_permission(saved, tmp_path, monkeypatch):
    header, arrays = model_file.read(saved)
    header["config"]["model"]["prior"]["kind"] = "absent"
    model_file.write(saved, header, arrays)
    with pytest.raises(oneshot.OneshotError, match="No plugin named 'absent'"):
        oneshot.load(saved)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my_coins.py").write_text(
        "from oneshot_zoo.priors.coin_flips import CoinFlips as Mine\nopen('imported', 'w').close()\n"
    )
    header["config"]["model"]["prior"]["kind"] = "my_coins:Mine"
    model_file.write(saved, header, arrays)
    with pytest.raises(oneshot.OneshotError, match="--plugin my_coins"):
        oneshot.load(saved)
    assert not (tmp_path / "imported").exists()
    assert len(oneshot.load(saved, ["my_coins"]).labels) == 4


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(saved, fitted, monkeypatch, fault):
    def fail(_):
        raise fault

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((oneshot.OneshotError, KeyboardInterrupt)):
        fitted.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL and file size limits")
@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)", -9),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))", 1),
    ],
    ids=["killed", "full"],
)
def test_a_process_that_dies_while_saving_leaves_the_old_file_whole(saved, fault, status):
    before = saved.read_bytes()
    program = f"import os, resource, signal, sys; from oneshot_jax.runtime import files; {fault}\n"
    program += "files.write_atomically(sys.argv[1], bytes(100_000))"
    done = subprocess.run([sys.executable, "-c", program, saved], capture_output=True, text=True)
    assert (done.returncode, "Cannot write" in done.stderr) == (status, status == 1)
    assert saved.read_bytes() == before


def test_a_read_only_model_is_not_replaced(saved, fitted, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: path != saved)  # The superuser may write anything.
    with pytest.raises(oneshot.OneshotError, match="it is read-only"):
        fitted.save(saved)


def test_saving_through_a_link_keeps_the_link_and_the_mode(saved, fitted):
    saved.chmod(0o600)
    (link := saved.with_name("latest")).symlink_to(saved)
    fitted.save(link)
    assert (link.is_symlink(), saved.stat().st_mode & 0o777, oneshot.load(saved).labels) == (True, 0o600, {})


def test_a_cache_entry_of_another_layout_is_a_miss(tmp_path):
    cache.write_tree(tmp_path / "entry", {"other": np.ones(2)})
    assert cache.read_tree(tmp_path / "entry", Regions) is None


def test_saving_never_replaces_a_file_of_another_kind(fitted, tmp_path):
    (photo := tmp_path / "photo.jpg").write_text("precious")
    with pytest.raises(oneshot.OneshotError, match="will not be replaced"):
        fitted.save(photo)
    assert photo.read_text() == "precious"


def test_a_model_holds_no_folder_and_no_thumbnail_unless_asked(fitted, tmp_path):
    Image.fromarray(scenery(0)).save(tmp_path / "nut.png")
    path, jpeg = tmp_path / "m", b"JFIF"
    fitted.learn("nut", tmp_path / "nut.png").save(path)
    assert (tmp_path.name.encode() in path.read_bytes(), jpeg in path.read_bytes()) == (False, False)
    fitted.learn("nut", tmp_path / "nut.png").save(path, thumbnails=True)
    oneshot.load(path).learn("bolt", scenery(1)).save(path)
    assert (tmp_path.name.encode() in path.read_bytes(), path.read_bytes().count(jpeg)) == (False, 2)
    oneshot.load(path).save(path, thumbnails=False)
    assert jpeg not in path.read_bytes()


def test_a_format_1_model_opens_with_its_thumbnails_and_is_saved_without(tmp_path):
    old = oneshot.load(FIXTURES / "format1/chopping.safetensors")
    assert b"JFIF" in old.lessons["first"].examples[0].thumbnail
    old.save(tmp_path / "m")
    assert b"JFIF" not in (tmp_path / "m").read_bytes()
    assert (factors(oneshot.load(tmp_path / "m"), scenery(0)) == factors(old, scenery(0))).all()


@pytest.mark.parametrize("loads", [1, 4])
def test_of_several_writers_each_keeps_its_change_or_fails(saved, loads):
    loaded = [oneshot.load(saved) for _ in range(loads)]
    writers = [loaded[number % loads].learn(f"new {number}", scenery(number)) for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        faults = [job.exception() for job in [pool.submit(writer.save, saved) for writer in writers]]
    winner = writers[faults.index(None)]
    assert sum("has changed since" in str(fault) for fault in faults) == 3
    assert oneshot.load(saved).labels == winner.labels
    winner.learn("another", scenery(5)).save(saved)


def test_learn_starts_again_if_another_command_saves_first(cli, saved, tmp_path, monkeypatch):
    Image.fromarray(scenery(0)).save(tmp_path / "mine.png")
    rivals, save = [oneshot.load(saved).learn("theirs", scenery(1))], oneshot.Recognizer.save

    def overtaken(*arguments):
        if rivals:
            save(rivals.pop(), saved)
        save(*arguments)

    monkeypatch.setattr(oneshot.Recognizer, "save", overtaken)
    assert cli("learn", saved, tmp_path / "mine.png", "-o", saved)[0] == 0
    assert {"mine", "theirs"} < oneshot.load(saved).labels.keys()
