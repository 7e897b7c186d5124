import jax
import numpy as np
import pytest
from example_programs import classes, labelled
from numpy.testing import assert_allclose
from scipy import stats

import oneshot_jax as oneshot
from oneshot_zoo.programs.von_mises_fisher import VonMisesFisher


@pytest.mark.parametrize(("size", "concentration"), [(2, 3.0), (3, 0.5), (64, 30.0), (384, 5000.0)])
def test_the_von_mises_fisher_density_and_draws_are_scipys(size, concentration):
    direction = np.eye(size, dtype=np.float32)[0]
    expected = stats.vonmises_fisher(direction, concentration)
    points = expected.rvs(2000, random_state=0)
    own = VonMisesFisher(direction, np.float32(concentration))
    densities, drawn = jax.jit(lambda: (own.log_prob(points[:5]), own.sample(jax.random.key(0), (2000,))))()
    assert_allclose(densities, expected.logpdf(points[:5]), atol=0.01)
    assert stats.ks_2samp(drawn[:, 0], points[:, 0]).pvalue > 0.001


@pytest.mark.parametrize("kind", ["plda", "heavy-tailed", "von-mises-fisher"])
def test_each_program_tells_new_classes_apart(kind):
    vectors = classes(8, each=6)
    config = {"features": {"kind": "vectors"}, "model": {"kind": kind}, "calibration": {"folds": 0}}
    taught = oneshot.fit(config, labelled(vectors[4:])).learn_many({str(n): vectors[n, :1] for n in range(4)})
    answers = [prediction.label for prediction in taught.predict(vectors[:4, 1:].reshape(-1, 8), np.inf)]
    assert np.mean(np.array(answers) == np.repeat(list("0123"), 5)) >= 0.85
