import json
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, scenery
from PIL import Image

import oneshot_jax as oneshot
from oneshot_jax.data.given import as_pictures
from oneshot_jax.fitting.extraction import extract
from oneshot_jax.runtime import processor
from oneshot_zoo.features.vit.features import Dinov2Embedding, Dinov2Regions, SiglipEmbedding
from oneshot_zoo.features.vit.framing import framed
from oneshot_zoo.features.vit.weights import DINOV2, SIGLIP, locate

RECORDED = dict(np.load(ROOT / "tests/fixtures/transformers/outputs.npz"))
PICTURE = Image.fromarray(RECORDED["coarse"]).resize((400, 290), Image.Resampling.BICUBIC)


@pytest.fixture(scope="module")
def weights():
    try:
        return locate(DINOV2, "dinov2")
    except oneshot.OneshotError:
        pytest.skip("needs DINOv2's weights, from the cache or the network")


def signals(features, picture):
    return extract(features, features.fit(None, 0), as_pictures(picture))


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def test_cropping_gives_what_transformers_does_with_its_own_preprocessing(weights):
    last, middle = signals(Dinov2Embedding(size=224, framing="crop", middle=2), PICTURE).reshape(2, -1)
    assert cosine(last, RECORDED[DINOV2]) > 0.9995
    np.testing.assert_allclose(middle / 2, RECORDED["middle"], atol=0.1)


@pytest.mark.skipif("ONESHOT_TEST_LARGE" not in os.environ, reason="downloads 2 GB: set ONESHOT_TEST_LARGE")
@pytest.mark.parametrize("name", ["facebook/dinov2-base", "facebook/dinov2-with-registers-small", SIGLIP])
def test_the_other_releases_match_transformers(name):
    features = SiglipEmbedding() if name == SIGLIP else Dinov2Embedding(weights=name, size=224, framing="crop")
    assert cosine(signals(features, PICTURE)[0], RECORDED[name]) > 0.9995


@pytest.mark.parametrize(("arithmetic", "least"), [("bfloat16", 0.9995), ("int8", 0.97)])
def test_coarser_arithmetic_stays_close_whatever_else_is_in_the_batch(weights, monkeypatch, arithmetic, least):
    monkeypatch.setattr(processor, "has_bfloat16", lambda: True)
    pixels = np.stack([framed(PICTURE, 84, "pad"), np.zeros((84, 84, 3), np.uint8)])
    both = (Dinov2Embedding(size=84, arithmetic=one) for one in ("float32", arithmetic))
    exact, coarse = (features.extractor(features.fit(None, 0)) for features in both)
    assert least < cosine(exact(pixels)[0], coarse(pixels)[0]) < 1 - 1e-6
    np.testing.assert_array_equal(coarse(pixels)[0], coarse(pixels[[0, 0]])[0])


def test_padding_keeps_proportions_however_thin_the_picture():
    white = (framed(Image.new("L", (90, 30), 255), 12, "pad") == 255).all(-1)
    assert white.sum(1).tolist() == [0] * 4 + [12] * 4 + [0] * 4
    for framing in ("pad", "crop"):
        assert framed(Image.new("RGB", (1, 5000)), 14, framing).shape == (14, 14, 3)


def test_regions_are_the_patches_that_transformers_attends_to(weights):
    features = Dinov2Regions(size=224, regions=5)
    regions = signals(features, framed(PICTURE, 224, "crop"))
    assert set(np.floor(regions.position[0] * 16).dot([1, 16])) == set(RECORDED["attended"])
    with pytest.raises(oneshot.OneshotError, match="differ from those this model was fitted with"):
        features.extractor(features.fit(None, 0) + 1)


def test_the_environments_folder_stands_in_for_weights_but_not_for_another_release(weights, monkeypatch):
    released = Dinov2Embedding(size=28).fit(None, 0)
    monkeypatch.setenv("ONESHOT_DINOV2", str(weights))
    np.testing.assert_array_equal(Dinov2Embedding(size=28, weights="/moved/away").fit(None, 0), released)
    monkeypatch.setenv("ONESHOT_DINOV2", str(ROOT / "tests/fixtures/transformers/registers"))
    np.testing.assert_array_equal(Dinov2Embedding(size=28).fit(None, 0), released)


def test_photos_learns_from_one_picture_each(cli, tmp_path):
    try:
        locate(SIGLIP, "siglip")
    except oneshot.OneshotError:
        pytest.skip("needs SigLIP's weights, from the cache or the network")
    for folder in ("examples", "new"):
        (tmp_path / folder).mkdir()
    for name, scene in {
        "cloud": scenery(0),
        "grid": (np.indices((140, 200)) // 9 % 2).max(0).astype(np.uint8) * 255,
    }.items():
        Image.fromarray(scene).save(tmp_path / "examples" / f"{name}.jpg")
        Image.fromarray(scene[6:, 9:]).save(tmp_path / "new" / f"{name}.png")
    assert cli("learn", "photos", tmp_path / "examples", "-o", tmp_path / "mine.safetensors")[0] == 0
    answers = json.loads(cli("predict", tmp_path / "mine.safetensors", tmp_path / "new", "--json")[1])
    assert [answer["label"] for answer in answers] == ["cloud", "grid"]


def test_without_network_or_weights_the_message_says_what_to_do(tmp_path):
    Image.fromarray(scenery(0)).save(picture := tmp_path / "a.png")
    offline = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(tmp_path),
        "ONESHOT_CACHE": str(tmp_path),
    }
    command = [sys.executable, "-m", "oneshot_jax", "match", "photos", picture, picture]
    done = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert done.returncode == 2
    assert "model.safetensors" in done.stderr
    assert "ONESHOT_SIGLIP" in done.stderr
