import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import stats

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart, Statistics
from oneshot_jax.distributions.small_matrices import whitener

RNG = np.random.default_rng(0)
ROOT = RNG.normal(size=(3, 3))
PRIOR = NormalWishart.around(RNG.normal(size=3), ROOT @ ROOT.T + np.eye(3), 0.7, 6.5)
POINTS = RNG.normal(size=(6, 3))


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def posterior(points=POINTS, prior=PRIOR):
    return prior.update(Statistics.of(points, np.ones(len(points))))


def draws(distribution, count=40_000):
    copies = jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], count, 0), distribution)
    return copies.sample(np.random.default_rng(0))


def assert_mean(samples, expected):
    assert np.all(np.abs(samples.mean(0) - expected) < 4.5 * samples.std(0) / len(samples) ** 0.5)


@pytest.mark.parametrize("size", [3, 67])
def test_whitener_inverts_the_cholesky_factor_and_refuses_what_has_none(size):
    roots = np.random.default_rng(0).normal(size=(2, size, 2 * size))
    squares = roots @ roots.mT
    assert_allclose(whitener(squares), np.linalg.inv(np.linalg.cholesky(squares)), atol=1e-12)
    assert np.isnan(whitener(-squares)).any()


@pytest.mark.parametrize("count", [4, 300])
def test_predictive_is_scipys_student_t(count):
    q, points = posterior(), np.random.default_rng(1).normal(size=(count, 3))
    freedom = float(q.freedom) - 2
    scale = (q.mean_strength + 1) / (q.mean_strength * freedom) * q.rate
    assert_allclose(q.predictive().log_prob(points), stats.multivariate_t(q.mean, scale, freedom).logpdf(points))


def test_evidence_is_the_product_of_successive_predictives():
    chained = sum(posterior(POINTS[:n]).predictive().log_prob(POINTS[n : n + 1])[0] for n in range(6))
    assert_allclose(PRIOR.log_evidence(Statistics.of(POINTS, np.ones(6))), chained)


def test_density_and_declaration_match_scipy():
    mean, precision = POINTS[0], np.eye(3) + 0.2
    expected = stats.wishart(6.5, np.linalg.inv(PRIOR.rate)).logpdf(precision)
    expected += stats.multivariate_normal(PRIOR.mean, np.linalg.inv(0.7 * precision)).logpdf(mean)
    assert_allclose(PRIOR.log_prob(mean, precision), expected)
    assert_allclose(log_density(PRIOR.declare, ("x",), {}, {"x_mean": mean, "x_precision": precision})[0], expected)


def test_kl_and_expectations_match_monte_carlo():
    q = posterior()
    mean, precision = draws(q)
    assert_mean(precision, q.freedom * np.linalg.inv(q.rate))
    assert_mean(q.log_prob(mean, precision) - PRIOR.log_prob(mean, precision), q.kl(PRIOR))
    offset = POINTS[0] - mean
    log_densities = np.linalg.slogdet(precision / (2 * np.pi))[1] - np.einsum(
        "ni,nij,nj->n", offset, precision, offset
    )
    assert_mean(log_densities / 2, q.expected_log_density().log_prob(POINTS[:1])[0])


def test_draws_of_one_dimension_and_of_a_dirichlet_are_scipys():
    mean, precision = draws(NormalWishart.around(np.array([2.0]), np.array([[3.0]]), 0.5, 5.0))
    assert stats.kstest(precision.ravel(), stats.gamma(2.5, scale=2 / 15).cdf).pvalue > 0.01
    assert stats.kstest(mean.ravel(), stats.t(5, 2, 6**0.5).cdf).pvalue > 0.01
    assert stats.kstest(draws(Dirichlet(np.array([0.1, 1, 2])))[:, 0], stats.beta(0.1, 3).cdf).pvalue > 0.01


def test_a_large_offset_costs_no_precision():
    moved = posterior(POINTS + 1e8, PRIOR._replace(mean=PRIOR.mean + 1e8))
    assert_allclose(moved.rate, posterior().rate, rtol=1e-6)


def test_pooled_statistics_are_those_of_all_the_points():
    weights = np.array([[1, 0.5, 2], [0.3, 0, 1]])
    pooled, whole = (
        Statistics.of(POINTS.reshape(2, 3, 3), weights).pooled(),
        Statistics.of(POINTS, weights.ravel()),
    )
    jax.tree.map(assert_allclose, pooled, whole)


def test_dirichlet_matches_scipy():
    prior = Dirichlet(np.array([0.5, 1, 2]))
    q = prior.update(np.array([3, 0, 1.5]))
    samples = stats.dirichlet(q.concentration).rvs(40_000, random_state=0)
    assert_mean(np.log(samples), q.expected_log())
    assert_mean(samples, q.predictive())
    assert_mean(
        stats.dirichlet.logpdf(samples.T, q.concentration) - stats.dirichlet.logpdf(samples.T, prior.concentration),
        q.kl(prior),
    )
