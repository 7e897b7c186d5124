import json
import shutil

import numpy as np
import pytest
from helpers import ROOT

from oneshot_jax import OneshotError
from oneshot_zoo.features.vit.features import Dinov2Embedding, SiglipEmbedding

RECORDED = ROOT / "tests/fixtures/transformers"


@pytest.mark.parametrize(
    ("name", "kind"), [("classifier", Dinov2Embedding), ("registers", Dinov2Embedding), ("siglip", SiglipEmbedding)]
)
def test_prefixes_activations_registers_and_pooling_match_transformers(name, kind):
    recorded = np.load(RECORDED / "outputs.npz")
    features = kind.model_construct(weights=str(RECORDED / name), size=12, patches=1.0)
    ours = features.extractor(features.fit(None, 0))(recorded["small"][None])
    np.testing.assert_allclose(ours[0], recorded[name], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"hidden_act": "mish"}, "hidden_act is 'mish'"),
        ({"model_type": "bert"}, "model_type is 'bert'"),
        ({"model_type": "siglip"}, "features.kind = 'siglip'"),
        ({"num_hidden_layers": 4}, "lacks 'encoder.layer.3"),
    ],
)
def test_a_network_that_would_be_run_wrongly_is_refused(tmp_path, change, message):
    config = shutil.copytree(RECORDED / "classifier", tmp_path / "net") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(OneshotError, match=message):
        Dinov2Embedding(weights=str(config.parent), size=16).fit(None, 0)
