import numpy as np
from example_programs import classes, labelled, raw_scores
from numpy.testing import assert_allclose

import oneshot_jax as oneshot

VECTORS = classes(12, each=6)
FACTORS = [
    {"model": {"kind": "gaussian", "freedom": 5}, "weight": 0.25},
    {"model": {"kind": "gaussian"}, "weight": 2},
]


def fitted(model):
    return oneshot.fit(
        {"features": {"kind": "vectors"}, "model": model, "calibration": {"folds": 0}}, labelled(VECTORS[1:])
    )


def test_its_score_is_the_weighted_sum_and_survives_saving(tmp_path):
    fitted({"kind": "product", "factors": FACTORS}).save(tmp_path / "model.safetensors")
    each = [
        factor["weight"] * raw_scores(fitted(factor["model"]), VECTORS[0, :2], VECTORS[:, 3]) for factor in FACTORS
    ]
    found = raw_scores(oneshot.load(tmp_path / "model.safetensors"), VECTORS[0, :2], VECTORS[:, 3])
    assert_allclose(found, np.sum(each, 0), rtol=1e-5)
