import numpy as np
import pytest
from scipy import stats

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_zoo.priors.blocks import BlockContext
from oneshot_zoo.priors.learned import EmpiricalBayes


def test_empirical_bayes_recovers_the_prior_that_the_categories_came_from():
    rng, size, freedom, strength, pictures = np.random.default_rng(0), 20, 32, 0.5, 40
    covariances = stats.invwishart(freedom, 11 * np.eye(size)).rvs(400, random_state=rng)
    means = [rng.multivariate_normal(np.zeros(size), covariance / strength) for covariance in covariances]
    points = np.stack([rng.multivariate_normal(*own, pictures) for own in zip(means, covariances, strict=True)])
    fitted = NormalWishart.around(points.mean(1), np.stack([np.cov(own.T) for own in points]), 1e8, 1e8)
    found = EmpiricalBayes(pictures=pictures).block(BlockContext("appearance", None, lambda *_: fitted))
    assert found.mean_strength == pytest.approx(strength, rel=0.1)
    assert found.freedom == pytest.approx(freedom, abs=2)
    assert np.trace(found.rate) / size / (found.freedom - size - 1) == pytest.approx(1, rel=0.05)
