import numpy as np
from scipy.special import softmax

from oneshot_zoo.hierarchy.calibration import _pooled


def test_members_are_pooled_by_their_probabilities():
    def probabilities(logits):
        return softmax(np.concatenate([logits, 0 * logits[..., :1]], -1), -1)

    logits = 20 * np.random.default_rng(0).normal(size=(5, 30, 4))
    np.testing.assert_allclose(probabilities(_pooled(logits)), probabilities(logits).mean(0))
