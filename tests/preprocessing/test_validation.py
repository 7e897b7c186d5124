import numpy as np
import pytest
from sklearn.metrics import roc_curve

from oneshot_jax.preprocessing import validation


def test_the_pair_error_is_where_scikit_learns_roc_curve_crosses():
    rng, classes = np.random.default_rng(0), np.repeat(np.arange(12), 15)
    vectors = rng.normal(size=(12, 8))[classes] + rng.normal(size=(180, 8))
    first, second = np.triu_indices(180, 1)
    cosines = (validation.unit(vectors)[first] * validation.unit(vectors)[second]).sum(1)
    false_alarms, hits, _ = roc_curve(classes[first] == classes[second], cosines)
    assert validation.pair_error(vectors, classes) == pytest.approx(
        np.maximum(false_alarms, 1 - hits).min(), abs=1e-3
    )
    assert validation.pair_error(np.ones((180, 8)), classes) >= 0.5
