import json
import os

import numpy as np
import pytest
import safetensors.numpy
from helpers import ROOT, factors

import oneshot_jax as oneshot
from oneshot_jax import model_file

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture
def saved(taught, tmp_path):
    taught.save(tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format*/*.safetensors")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_saved_models_go_on_giving_their_scores(path):
    recorded, recognizer = np.load(path.with_suffix(".npz")), oneshot.load(path)
    np.testing.assert_allclose(factors(recognizer, recorded["queries"]), recorded["scores"], rtol=1e-3, atol=1e-2)
    assert recognizer.learn("first", recorded["queries"][0]).labels == {"first": 2, "second": 1}


def test_every_model_has_a_fixture_in_the_current_format():
    from oneshot_jax import registry

    kinds = {
        model_file.read(path)[0]["config"]["model"]["kind"]
        for path in FIXTURES.glob(f"format{model_file.FORMAT}/*.safetensors")
    }
    assert kinds == set(registry.names("models"))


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
