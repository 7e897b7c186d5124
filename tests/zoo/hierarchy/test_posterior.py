"""The fast path, against the program that declares the model."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpyro.infer.util import log_density
from scipy.cluster.hierarchy import fcluster, is_isomorphic, linkage
from scipy.special import logsumexp

from oneshot_zoo.hierarchy import posterior
from oneshot_zoo.hierarchy.posterior import KIND, OBJECT, PROPORTIONS, Classes, Prior, Sorting
from oneshot_zoo.hierarchy.program import hierarchy

AXES, ROWS = 2, np.array([3, 40, 79])
CLASSES = np.array([0, 0, 1, 2, 2])
PICTURES = np.array([[1.0, 0.2], [0.8, 0.3], [0.7, -0.1], [-0.6, 0.9], [-0.2, 1.1]])
QUERY = np.array([[0.6, 0.1]])
LOG_SCALES = np.linspace(-4, 5, 60)


def prior_of(dimensions):
    proportions = np.full((2, len(PROPORTIONS)), 1e-300)
    proportions[:, ROWS] = [[0.2, 0.5, 0.3], [0.6, 0.1, 0.3]]
    return Prior(proportions, np.array(3.0), np.array(2.0), np.array(dimensions))


@pytest.mark.parametrize("count", [2, 5, 13, 21, 60])
def test_the_dendrogram_is_cut_as_scipys_is(count):
    means, numbers = np.random.default_rng(count).normal(size=(count, 768)), range(count, 0, -1)
    for number, kinds in zip(numbers, posterior.dendrogram_cuts(means, numbers), strict=True):
        assert is_isomorphic(kinds, fcluster(linkage(means, "average"), number, "maxclust"))


def examples():
    return Classes.of([PICTURES[number == CLASSES] for number in range(3)])


def integrated(prior, sortings, classes, pictures):
    """For each sorting, row and scale: the log density with the Gaussian sites integrated out, and the centre.

    It is quadratic in those sites, so one Newton step and a determinant are exact.
    """
    sizes = np.cumsum([1, classes.max() + 1, classes.max() + 1])

    def one(sorting, row, log_scale):
        def joint(flat):
            centre, kind, thing = jnp.split(flat.reshape(-1, AXES), sizes[:2])
            sites = {"centre": centre, "kind": kind, "object": thing, "scale": jnp.exp(log_scale)}
            sites |= {"sorting": sorting, "proportions": row}
            return log_density(hierarchy, (prior, sortings, classes, AXES, pictures), {}, sites)[0]

        zero = jnp.zeros(sizes[-1] * AXES)
        return *jax.value_and_grad(joint)(zero), -jax.hessian(joint)(zero)

    grid = np.meshgrid(np.arange(len(sortings)), ROWS, LOG_SCALES, indexing="ij")
    with jax.enable_x64(True):
        value, slope, curvature = map(np.asarray, jax.jit(jax.vmap(one))(*(axis.ravel() for axis in grid)))
    mode = np.linalg.solve(curvature, slope[..., None])[..., 0]
    evidence = value + (slope * mode).sum(1) / 2 - np.linalg.slogdet(curvature / (2 * np.pi))[1] / 2
    return evidence.reshape(grid[0].shape) + LOG_SCALES, mode[:, :AXES].reshape(*grid[0].shape, AXES)


def test_the_posterior_and_its_draws_are_the_programs_with_evidence_discounted():
    prior, classes = prior_of(1.3), examples()
    mixture = posterior.infer(prior, classes, 0.4)
    assert [len(set(sorting.kinds)) for sorting in mixture.sortings] == [3, 1, 2, 3]
    evidence, centres = integrated(prior, mixture.sortings, CLASSES, PICTURES)
    weights = np.exp(evidence - logsumexp(evidence))
    np.testing.assert_allclose(mixture.weights[:, ROWS], weights.sum(2), rtol=1e-5)

    draws = posterior.draw(classes, mixture, 2000, np.random.default_rng(0))
    for found, expected in (
        (np.log(draws["scale"]), weights.sum((0, 1)) @ LOG_SCALES),
        (draws["centre"][:, 0], np.tensordot(weights, centres, 3)),
    ):
        assert np.all(np.abs(found.mean(0) - expected) < 4 * found.std(0) / len(found) ** 0.5)


def test_a_bayes_factor_is_the_ratio_of_the_programs_evidences():
    prior, classes, pictures = prior_of(float(AXES)), examples(), np.r_[PICTURES, QUERY]
    mixture = posterior.infer(prior, classes, 0.4)
    states = posterior.predictives(classes, mixture, budget=3 * mixture.weights.size)

    def seated(sorting):
        """The stranger's kind is new, or by the Chinese restaurant's rule one of the taught objects'."""
        if sorting.meaning == KIND:
            return [Sorting(KIND, np.arange(4), sorting.log_prior, np.inf)]
        shares = np.r_[np.bincount(sorting.kinds), sorting.concentration] / (3 + sorting.concentration)
        return [
            Sorting(OBJECT, np.r_[sorting.kinds, kind], sorting.log_prior + np.log(share), np.nan)
            for kind, share in enumerate(shares)
        ]

    same = integrated(prior, mixture.sortings, np.r_[CLASSES, 1], pictures)[0]
    stranger = integrated(prior, [s for one in mixture.sortings for s in seated(one)], np.r_[CLASSES, 3], pictures)[
        0
    ]
    found = posterior.log_bayes_factors(prior, mixture, states, QUERY)[0, 1]
    assert found == pytest.approx(logsumexp(same) - logsumexp(stranger), abs=1e-4)


def test_one_class_scores_its_posterior_predictive_over_the_prior_predictive():
    prior, sortings = prior_of(1.3), posterior.sortings(PICTURES[:1], 0.5)
    both, taught, alone = (
        logsumexp(integrated(prior, sortings, np.zeros(len(pictures), int), pictures)[0])
        for pictures in (np.r_[PICTURES[:1], QUERY], PICTURES[:1], QUERY)
    )
    step = np.log(LOG_SCALES[1] - LOG_SCALES[0])
    assert posterior.against_prior(prior, PICTURES[:1], QUERY)[0] == pytest.approx(
        both - taught - alone - step, abs=1e-4
    )
