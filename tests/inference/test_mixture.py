import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.mixture import BayesianGaussianMixture

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.inference import mixture
from oneshot_jax.inference.mixture import Mixture, fit_mixture
from oneshot_jax.inference.vbem import Status


def from_sklearn(model):
    rate = model.covariances_ * model.degrees_of_freedom_[:, None, None]
    blocks = NormalWishart(model.means_, model.mean_precision_, model.degrees_of_freedom_, rate)
    return Mixture(Dirichlet(model.weight_concentration_), blocks)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("count", "offset", "most_kept"), [(1500, 0, 2**23), (1400, 1e6, 0)])
def test_updates_match_scikit_learn_and_the_bound_never_falls(count, offset, most_kept, monkeypatch):
    monkeypatch.setattr(mixture, "_MOST_KEPT", most_kept)
    rng, centres = np.random.default_rng(0), np.full((3, 3), float(offset))
    points = offset + rng.normal(size=(count, 3)) + 2 * rng.integers(3, size=(count, 1))
    peer = BayesianGaussianMixture(
        n_components=3, weight_concentration_prior_type="dirichlet_distribution", weight_concentration_prior=2.0,
        mean_prior=centres[0], mean_precision_prior=0.5, degrees_of_freedom_prior=5.0, covariance_prior=np.eye(3),
        reg_covar=0, max_iter=1, tol=0, warm_start=True, random_state=0,
    )  # fmt: skip
    start = from_sklearn(peer.fit(points))
    prior = Mixture(Dirichlet(np.full(3, 2.0)), NormalWishart.around(centres, np.eye(3) / 5, 0.5, 5.0))
    solution = fit_mixture(prior, start, points, tolerance=0.0, max_iterations=8)
    expected = from_sklearn(peer.set_params(max_iter=7).fit(points))
    for ours, theirs in zip(
        [*solution.posterior.mixing, *solution.posterior.components],
        [*expected.mixing, *expected.components],
        strict=True,
    ):
        assert_allclose(ours, theirs, rtol=1e-6, atol=1e-5)
    assert np.diff(solution.bounds).min() > 0
    assert solution.status == Status.OUT_OF_ITERATIONS
    broken = prior._replace(components=prior.components._replace(rate=-prior.components.rate))
    assert fit_mixture(broken, start, points, tolerance=0.0, max_iterations=8).status == Status.NOT_FINITE
