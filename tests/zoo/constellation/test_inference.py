import functools

import jax
import numpy as np
import pytest
from arviz_stats.base import array_stats
from helpers import compilations, random_scenes, simple_prior, small_problem
from numpy.testing import assert_allclose
from numpyro.infer import MCMC

from oneshot_jax import OneshotError
from oneshot_jax.distributions.gaussian_blocks import label_free
from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.inference.exact import Exact
from oneshot_jax.inference.gibbs import TemperedGibbs
from oneshot_jax.inference.maximum_likelihood import MaximumLikelihood
from oneshot_jax.inference.method import Budget
from oneshot_jax.inference.modes import examined
from oneshot_jax.inference.resampling import ResampledVbem
from oneshot_jax.inference.restarts import Vbem
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_zoo.constellation.hypotheses import Search
from oneshot_zoo.constellation.model import Codes, Constellation, Knowledge
from oneshot_zoo.constellation.problem import PartsProblem


def infer(method, problem):
    return method.infer(problem, Budget(0, 300))


@functools.cache
def exact(components):
    return infer(Exact(), small_problem(components=components))


def test_the_bound_never_falls_and_stays_under_the_evidence():
    solutions = Vbem(start="random").solutions(small_problem(components=2), 0)
    assert np.diff(solutions.bounds).min() > -1e-9
    problem = small_problem(components=2)
    mixture = examined(infer(Vbem(start="random"), problem), problem, 0).log_evidence
    assert solutions.bound.max() < mixture.value < exact(2).log_evidence.value + 3 * mixture.error
    assert not solutions.status.any()


def test_the_bound_equals_the_evidence_when_each_picture_has_one_hypothesis():
    problem = small_problem(counts=(2, 2, 2))
    assert_allclose(
        infer(Vbem(), problem).log_evidence.value, infer(Exact(), problem).log_evidence.value, atol=1e-8
    )


def test_other_categories_and_numbers_of_examples_compile_nothing():
    infer(Vbem(), small_problem())
    with compilations() as seen:
        for seed, counts in enumerate([(5,), (4, 5), (5, 5, 3, 4, 5)]):
            infer(Vbem(), small_problem(seed, counts))
    assert not seen


def planted(layouts, pictures, regions):
    """Scenes in which parts with distinct looks stand in one of the layouts, among clutter."""
    rng, parts = np.random.default_rng(0), len(layouts[0])
    scenes = random_scenes(0, [regions] * pictures, regions)._replace(radius=np.full((pictures, regions), 0.1))
    for number in range(pictures):
        scenes.position[number, :parts] = [0.1, 0.5] + 0.1 * (
            layouts[number % len(layouts)] + rng.normal(0, 0.05, (parts, 2))
        )
        angles = 2 * np.pi * np.arange(parts) / parts
        scenes.appearance[number, :parts] = 3 * np.c_[np.cos(angles), np.sin(angles)] + rng.normal(
            0, 0.1, (parts, 2)
        )
    scenes = scenes._replace(log_background=-(scenes.appearance**2 + np.log(2 * np.pi)).sum(-1) / 2)
    order = np.arange(pictures)[:, None], scenes.position[..., 0].argsort()
    return trees.take(scenes, order)


def tight_prior(parts, components):
    prior = simple_prior(parts, components)
    blocks = (NormalWishart.around(b.mean, 0.1 * np.eye(b.size), 0.02, b.size + 10.0) for b in prior[:2])
    return type(prior)(*blocks, prior.mixing)


def test_two_components_recover_two_planted_shapes():
    problem = PartsProblem.of(tight_prior(2, 2), planted(np.array([[[0, 0], [3, 4]], [[0, 0], [5, -4]]]), 8, 5))
    solutions = Vbem().solutions(problem, 0)
    means = solutions.posterior.shape.mean[solutions.bound.argmax()]
    assert_allclose(means[means[:, 0].argsort()], [[3, 4], [5, -4]], atol=0.15)


def test_a_beam_learns_seven_parts_of_a_hundred_regions():
    scenes = planted([np.c_[np.arange(7), np.arange(7) % 3 - 1.0]], 5, 100)
    solutions = Vbem(restarts=8).solutions(PartsProblem.of(tight_prior(7, 1), scenes, Search(beam=64)), 0)
    taken = solutions.statistics.assignments[solutions.bound.argmax(), :5].sum(1)
    # Planted regions look unlike nearly all the clutter. Chance would give them under a tenth.
    assert taken[np.linalg.norm(scenes.appearance, axis=-1) > 2.7].sum() / taken.sum() > 0.7


def test_maximum_likelihood_gives_the_sample_mean_and_a_diagonal_covariance():
    problem = small_problem(counts=(2, 2, 2))
    fit = infer(MaximumLikelihood(), problem)
    appearance = trees.take(fit.modes.each.appearance, (0, 0))
    assert fit.log_evidence is None
    points = problem.examples.appearance[:, :2]
    assert_allclose(appearance.mean, points.mean(0))
    assert_allclose(appearance.covariance, ((3 * points.var(0) + 2 * 0.5) / 5)[..., None] * np.eye(2))


def assert_matches_exact(fit, components):
    """By z-scores, on quantities that do not depend on how components are numbered."""
    assert fit.convergence.converged
    modes = exact(components).modes
    weight = np.exp(modes.log_weight)[:, None] * modes.each.mixing.predictive()
    sampled = float64(kernel(jax.vmap(label_free)))(trees.merged_chains(fit.draws))
    for name in ("shape", "appearance"):
        block = getattr(modes.each, name)
        precision = np.linalg.inv(block.covariance)
        for quantity, values in (("mean", block.mean), ("precision", precision)):
            expected = np.tensordot(weight, values, 2).ravel()
            for draws, truth in zip(
                sampled[f"{name}_{quantity}"].reshape(4, -1, len(expected)).T, expected, strict=True
            ):
                assert abs(draws.mean() - truth) < 4 * draws.std() / array_stats.ess(draws.T, method="mean") ** 0.5


@pytest.mark.parametrize("components", [1, 2])
def test_tempered_gibbs_matches_the_exact_posterior_and_evidence(components):
    fit = infer(TemperedGibbs(draws=1000), small_problem(components=components))
    assert_matches_exact(fit, components)
    assert abs(fit.log_evidence.value - exact(components).log_evidence.value) < 4 * fit.log_evidence.error < 0.1


def test_resampling_closes_the_gap_that_the_mixture_leaves():
    problem, evidence = small_problem(components=2), exact(2).log_evidence.value
    plain = examined(infer(Vbem(), problem), problem, 0).log_evidence
    fit = examined(infer(ResampledVbem(restarts=32, modes=1000), problem), problem, 0)
    assert abs(fit.log_evidence.value - evidence) < 0.1 < evidence - plain.value
    assert fit.converged
    sampled, terms = fit.modes.each, exact(2).modes
    means = (sampled.mixing.predictive()[..., None] * sampled.shape.mean).sum(1)
    weights = np.exp(terms.log_weight)[:, None] * terms.each.mixing.predictive()
    errors = means.std(0) * (1 / len(means) + 1 / fit.details["effective_draws"]) ** 0.5
    assert (abs(means.mean(0) - np.tensordot(weights, terms.each.shape.mean, 2)) < 4 * errors).all()


def test_an_optimum_is_weighted_by_its_bound_and_not_by_how_often_it_is_found():
    bounds = np.log([1.0] * 6 + [3.0, 1e-6])
    assert np.exp(bounds[Vbem().chosen(bounds)]) == pytest.approx([3] * 6 + [1] * 2)


def test_nuts_on_the_declaration_matches_the_exact_posterior_and_evidence():
    problem, model = small_problem(), Constellation(parts=2, inference={"kind": "nuts", "pilots": 1})
    fit = model.infer(Knowledge(None, problem.prior), Codes(problem.examples), Budget(0, 300))
    assert_matches_exact(fit, 1)
    assert abs(fit.log_evidence.value - exact(1).log_evidence.value) < 4 * fit.log_evidence.error < 0.4


def test_the_tempered_kernel_runs_under_numpyros_mcmc():
    with jax.enable_x64(True):
        mcmc = MCMC(
            TemperedGibbs(temperatures=4).mcmc_kernel(small_problem()),
            num_warmup=5,
            num_samples=50,
            progress_bar=False,
        )
        mcmc.run(jax.random.PRNGKey(0))
        regions = np.asarray(mcmc.get_samples().regions)
    assert regions.shape == (50, 3, 2)
    assert regions[:, 1].max() == 3  # The second picture has only four regions.


def test_enumeration_that_is_too_large_is_refused_at_once():
    with pytest.raises(OneshotError, match=r"gibbs.*ONESHOT_MAX_HYPOTHESES"):
        infer(Exact(), small_problem(counts=(20,) * 5, parts=4, regions=20))
