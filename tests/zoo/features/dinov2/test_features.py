import json
import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, scenery
from PIL import Image

import oneshot_jax as oneshot
from oneshot_jax.data.sources import as_pictures
from oneshot_jax.fitting.extraction import extract
from oneshot_zoo.features.dinov2 import weights as dinov2_weights
from oneshot_zoo.features.dinov2.features import Dinov2Embedding, Dinov2Regions

FIXTURES = ROOT / "tests/fixtures"


@pytest.fixture(scope="module")
def weights():
    try:
        return dinov2_weights.locate(dinov2_weights.DEFAULT)
    except oneshot.OneshotError:
        pytest.skip("needs DINOv2's weights, from the cache or the network")


@pytest.mark.parametrize("size", [98, 168])
def test_embeddings_match_those_recorded_from_transformers(weights, size):
    recorded, features = np.load(FIXTURES / "dinov2.npz"), Dinov2Embedding(size=size, weights=str(weights))
    ours = extract(features, features.fit(None, 0), as_pictures(recorded["pixels"][:size, :size]))[0]
    theirs = recorded[f"tokens{size}"]
    assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.9999


def test_regions_are_the_patches_that_transformers_attends_to(weights):
    recorded, features = np.load(FIXTURES / "dinov2.npz"), Dinov2Regions(size=98, regions=5)
    regions = extract(features, features.fit(None, 0), as_pictures(recorded["pixels"][:98, :98]))
    assert np.floor(regions.position[0] * 7).astype(int).dot([1, 7]).tolist() == recorded["attended98"].tolist()
    with pytest.raises(oneshot.OneshotError, match="differ from those this model was fitted with"):
        features.extractor(features.fit(None, 0) + 1)


def test_photos_learns_from_one_picture_each(weights, cli, tmp_path):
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
    assert "ONESHOT_DINOV2" in done.stderr
