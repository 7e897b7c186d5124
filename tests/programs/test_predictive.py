import itertools

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from example_programs import (
    CORRELATED,
    WIDE_NOISE,
    classes,
    correlated,
    fitted,
    heavy,
    normal,
    ratios,
    raw_scores,
    student,
    with_outliers_and_offsets,
)
from helpers import compilations
from numpy.testing import assert_allclose
from numpyro.distributions import Bernoulli, Normal, constraints
from scipy import optimize, special, stats

GRID = np.linspace(-20, 20, 2001)


def by_quadrature(log_prior, noise=stats.t(4, scale=0.5)):  # noqa: B008
    def log_evidence(points):
        terms = log_prior + noise.logpdf(points[..., None] - GRID).sum(0)
        return special.logsumexp(terms, 1, b=GRID[1] - GRID[0]).sum()

    return log_evidence


def in_closed_form(noise):
    def log_evidence(points):
        count = len(points)
        covariance = np.kron(np.ones((count, count)), np.eye(len(noise))) + np.kron(np.eye(count), noise)
        return stats.multivariate_normal(cov=covariance).logpdf(points.ravel())

    return log_evidence


@pytest.fixture(scope="module")
def vectors():
    # Off centre, since a program that is not whitened must see them as they are.
    return classes(3, heavy, each=8, width=2) + 1


@pytest.fixture(scope="module")
def recognizer(vectors):
    return fitted(student, vectors[1:])


def test_a_param_takes_the_value_of_most_evidence(recognizer, vectors):
    def loss(width):
        return -sum(map(by_quadrature(stats.norm.logpdf(GRID, 0, width)), vectors[1:]))

    best = optimize.minimize_scalar(loss, bounds=(1, 4), options={"xatol": 0.01}).x
    assert recognizer.scorer.knowledge.base.params["width"] == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("shots", [1, 3])
def test_a_student_t_model_matches_quadrature_within_its_stated_error(recognizer, vectors, shots):
    examples, queries = vectors[0, :shots], np.r_[vectors[0, 3:], vectors[1:6, 0]]
    width = recognizer.scorer.knowledge.base.params["width"]
    expected = ratios(by_quadrature(stats.norm.logpdf(GRID, 0, width)), examples, queries)
    assert_allclose(raw_scores(recognizer, examples, queries), expected, atol=0.05)
    errors = [p.monte_carlo_errors["it"] for p in recognizer.learn("it", examples).predict(queries)]
    assert 0 < np.median(errors) < 0.05


def test_more_classes_and_queries_compile_nothing(recognizer, vectors):
    recognizer.learn("it", vectors[0, :1]).predict(vectors[0])
    with compilations() as seen:
        taught = recognizer.learn_many({str(number): own[:1] for number, own in enumerate(vectors)})
        assert len(taught.predict(vectors.reshape(-1, 3))) == 24 * 8
    assert not seen


@pytest.mark.parametrize(("program", "noise"), [(normal, 0.25 * np.eye(64)), (correlated, WIDE_NOISE)])
def test_a_normal_model_in_64_dimensions_matches_its_closed_form(program, noise):
    vectors = classes(
        64, lambda rng, shape: rng.multivariate_normal(np.zeros(64), noise, shape[:2]), count=4, each=6
    )
    recognizer, queries = fitted(program, vectors[1:]), np.r_[vectors[0, 1:], vectors[1:, 0]]
    assert recognizer.scorer.model.program(recognizer.scorer.knowledge).structure.blocks == (
        64 if program is normal else 1
    )
    expected = ratios(in_closed_form(noise), vectors[0, :1], queries)
    assert_allclose(raw_scores(recognizer, vectors[0, :1], queries), expected, atol=0.1)


def test_discrete_sites_are_summed_out_and_each_example_has_its_own_latent():
    def log_evidence(points):
        terms = []
        for wild in map(np.array, itertools.product([0, 1], repeat=len(points))):
            noise = np.kron(np.diag(np.where(wild, 2.0, 0.4) ** 2), np.eye(2)) + np.kron(
                np.eye(len(points)), np.full((2, 2), 0.09)
            )
            normal = stats.multivariate_normal(cov=np.kron(np.ones((len(points),) * 2), np.eye(2)) + noise)
            terms.append(normal.logpdf(points.ravel()) + np.log(np.where(wild, 0.2, 0.8)).sum())
        return special.logsumexp(terms)

    vectors = classes(2, count=6, each=7)
    queries = np.r_[vectors[0, 1:], vectors[1:, 0]]
    found = raw_scores(fitted(with_outliers_and_offsets, vectors[1:]), vectors[0, :1], queries)
    assert_allclose(found, ratios(log_evidence, vectors[0, :1], queries), atol=0.15)


def test_a_discrete_site_of_the_class_may_change_the_posteriors_width():
    def tight_or_loose(examples):
        noise = jnp.array([0.2, 0.8])[numpyro.sample("is_loose", Bernoulli(0.5))]
        mean = numpyro.sample("mean", Normal(0, 1).expand([16]).to_event(1))
        with numpyro.plate("examples", len(examples)):
            numpyro.sample("example", Normal(mean, noise[..., None]).to_event(1), obs=examples)

    def log_evidence(points):
        return special.logsumexp([in_closed_form(own**2 * np.eye(16))(points) for own in (0.2, 0.8)], b=0.5)

    vectors = classes(16, count=4, each=6)
    examples, queries = vectors[0, :2], np.r_[vectors[0, 2:], vectors[1:, 0]]
    found = raw_scores(fitted(tight_or_loose, vectors[1:]), examples, queries)
    assert_allclose(found, ratios(log_evidence, examples, queries), atol=0.05)


def test_params_are_found_however_far_their_scale_is_from_one():
    def free(examples):
        width, noise = (numpyro.param(name, 1.0, constraint=constraints.positive) for name in ("width", "noise"))
        mean = numpyro.sample("mean", Normal(numpyro.param("centre", 0.0), width).expand([8]).to_event(1))
        with numpyro.plate("examples", len(examples)):
            numpyro.sample("example", Normal(mean, noise).to_event(1), obs=examples)

    vectors = 1000 + 300 * classes(8, each=6)
    within = vectors.var(1, ddof=1).mean()
    best = {"centre": vectors.mean(), "noise": within**0.5, "width": (vectors.mean(1).var() - within / 6) ** 0.5}
    assert fitted(free, vectors).scorer.knowledge.base.params == pytest.approx(best, rel=0.01)


@pytest.mark.parametrize("inference", [{"kind": "laplace"}, {"kind": "svi"}, {"kind": "svi", "guide": "diagonal"}])
def test_an_approximation_scores_by_its_own_gaussian(inference):
    vectors = classes(2, lambda rng, shape: rng.multivariate_normal([0, 0], CORRELATED, shape[:2]), count=4, each=6)
    (example,), queries = vectors[0, :1], vectors[0, 1:]
    precision = np.eye(2) + np.linalg.inv(CORRELATED)
    covariance = np.diag(1 / precision.diagonal()) if "guide" in inference else np.linalg.inv(precision)
    mean = np.linalg.solve(precision, np.linalg.solve(CORRELATED, example))
    expected = stats.multivariate_normal(mean, covariance + CORRELATED).logpdf(queries)
    expected -= stats.multivariate_normal(cov=np.eye(2) + CORRELATED).logpdf(queries)
    found = raw_scores(fitted(correlated, vectors[1:], inference=inference), vectors[0, :1], queries)
    assert_allclose(found, expected, atol=0.01 if inference["kind"] == "laplace" else 0.15)


def test_a_site_takes_its_prior_from_the_config(vectors):
    prior = {"sites": {"mean": {"distribution": "Laplace", "loc": [0, 1, 2], "scale": 0.7}}}
    found = raw_scores(fitted(normal, vectors[1:], prior=prior), vectors[0, :1], vectors[0, 1:])
    log_evidence = by_quadrature(stats.laplace.logpdf(GRID, np.arange(3)[:, None], 0.7), stats.norm(0, 0.5))
    assert_allclose(found, ratios(log_evidence, vectors[0, :1], vectors[0, 1:]), atol=0.02)
