import itertools
import math

import jax
import numpy as np
import pytest
from helpers import random_scenes, simple_prior, small_problem
from numpy.testing import assert_allclose
from numpyro.contrib import funsor
from numpyro.infer.util import log_density
from scipy import special, stats

from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.inference.conjugate import evenly
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_zoo.constellation import scoring
from oneshot_zoo.constellation.hypotheses import Search, combinations
from oneshot_zoo.constellation.model import Codes, Constellation, Knowledge, Posterior
from oneshot_zoo.constellation.scenes import in_precision


def student_t(block, keep=slice(None)):
    freedom = block.freedom + 1 - block.size
    scale = (block.mean_strength + 1) / (block.mean_strength * freedom) * block.rate
    return stats.multivariate_t(block.mean[keep], scale[keep][:, keep], freedom)


def brute_force(model, scene, visible):
    """Section 2.1.4's sum over components and hypotheses, divided by the background."""
    count, terms = scene.present.sum(), []
    coordinates = [2 * part - 2 + axis for part in visible[1:] for axis in (0, 1)]
    for component, weight in enumerate(model.mixing.predictive()):
        for regions in itertools.combinations(range(count), len(visible)):
            term, scale = np.log(weight / math.comb(count, len(visible))), scene.radius[regions[0]]
            if coordinates:
                shape = (scene.position[list(regions[1:])] - scene.position[regions[0]]).ravel() / scale
                term += student_t(trees.take(model.shape, component), coordinates).logpdf(shape) - len(
                    shape
                ) * np.log(scale)
            for part, region in zip(visible, regions, strict=True):
                term += student_t(trees.take(model.appearance, (component, part))).logpdf(scene.appearance[region])
                term -= scene.log_background[region]
            terms.append(term)
    return special.logsumexp(terms) if terms else -np.inf


def distinct_parts(parts, components, dimensions=2):
    model, rng = simple_prior(parts, components, dimensions), np.random.default_rng(0)
    shape, appearance = (
        block._replace(mean=block.mean + rng.normal(size=block.mean.shape) / 2) for block in model[:2]
    )
    root = rng.normal(size=shape.rate.shape)
    return model._replace(shape=shape._replace(rate=shape.rate + root @ root.mT), appearance=appearance)


def scores(model, scenes, occlusion=0.0, **search):
    scenes = in_precision(scenes, np.float32)
    densities = scoring.predictive(trees.take(model, None), occlusion=occlusion)
    return scoring.log_bayes_factors(densities, scenes, search=Search(**search))[:, 0]


@pytest.mark.parametrize(("parts", "components", "search"), [(1, 1, {}), (3, 2, {}), (3, 2, {"exact_up_to": 0})])
def test_scores_match_brute_force_with_differing_numbers_of_regions(parts, components, search):
    model, scenes = distinct_parts(parts, components), random_scenes(0, [6, 4, 2, 0], 6)
    expected = [brute_force(model, trees.take(scenes, n), range(parts)) for n in range(4)]
    assert_allclose(scores(model, scenes, **search), expected, atol=1e-4)


def test_an_occluded_part_is_marginalised():
    model, scenes = distinct_parts(3, 1), random_scenes(0, [5], 5)
    patterns = [brute_force(model, trees.take(scenes, 0), visible) for visible in ([0, 1, 2], [0, 1], [0, 2])]
    assert_allclose(scores(model, scenes, 0.3), special.logsumexp(patterns, b=[0.7, 0.15, 0.15]), atol=1e-4)


def test_the_beam_tracks_the_exact_sum_from_below():
    model, scenes = distinct_parts(5, 1, 8), random_scenes(1, [20] * 8, 20, 8)
    exact = scores(model, scenes, exact_up_to=10**5)
    narrow, wide = (exact - scores(model, scenes, exact_up_to=0, beam=width) for width in (256, 4096))
    # The model is diffuse, which is the hard case: its 15,504 hypotheses all carry some weight.
    assert -1e-4 < wide.min() <= wide.max() < 0.1
    assert np.all(wide < narrow)
    assert narrow.max() < 1.5


def test_one_candidate_a_part_is_the_hypothesis_that_looks_best():
    model, scenes = distinct_parts(3, 1), random_scenes(0, [6, 4, 3, 2], 6)
    expected = np.full(4, -np.inf)
    for number in range(3):
        scene = trees.take(scenes, number)
        looks = [student_t(trees.take(model.appearance, (0, part))).logpdf(scene.appearance) for part in range(3)]
        every = list(itertools.combinations(range(scene.present.sum()), 3))
        best = max(every, key=lambda own: (looks - scene.log_background)[range(3), own].sum())
        expected[number] = brute_force(model, trees.take(scene, np.array(best)), range(3)) - np.log(len(every))
    assert_allclose(scores(model, scenes, exact_up_to=0, candidates=1), expected, atol=1e-4)


def test_a_narrow_beam_keeps_a_hypothesis_that_its_candidates_can_complete():
    model, scenes = distinct_parts(3, 1), random_scenes(3, [6] * 40, 6)
    narrow = scores(model, scenes, exact_up_to=0, candidates=2, beam=1)
    assert np.isfinite(narrow).all()
    assert (narrow < scores(model, scenes)).all()


def test_scores_do_not_change_with_translation_and_scale_only_shifts_the_background():
    model, scenes = distinct_parts(3, 1), random_scenes(0, [6, 4, 5, 3], 6)
    moved = scenes._replace(position=scenes.position / 2 + 0.2, radius=scenes.radius / 2)
    assert_allclose(scores(model, moved), scores(model, scenes) + 4 * np.log(2), atol=1e-4)


def drawn(prior):
    return jax.tree.map(jax.numpy.asarray, gaussian_blocks.sample(prior, np.random.default_rng(0)))


@pytest.mark.parametrize("components", [1, 2])
def test_the_fast_log_joint_equals_the_declared_one(components):
    problem = small_problem(parts=3, components=components)

    def both(key):
        allocation, theta = problem.random_allocation(key), drawn(problem.prior)
        fast = problem.log_joint(allocation) + gaussian_blocks.log_prob(problem.conditional(allocation), theta)
        hypothesis = (allocation.regions[:, None] == combinations(5, 3)).all(-1).argmax(1)
        sites = theta | {"component": allocation.component, "hypothesis": hypothesis}
        return fast, log_density(
            Constellation().declare, (Knowledge(None, problem.prior), Codes(problem.examples)), {}, sites
        )[0]

    assert_allclose(*float64(kernel(both))(jax.random.key(3)), atol=1e-8)


def test_a_score_with_occlusion_and_mirroring_is_the_declared_one():
    model, knowledge = Constellation(parts=3, occlusion=0.3, mirrored=True), Knowledge(None, distinct_parts(3, 2))
    examples, query = Codes(random_scenes(0, [4], 4)), Codes(random_scenes(1, [4], 5), random_scenes(2, [4], 5))

    def declared():
        theta = drawn(knowledge.prior)
        summed = funsor.enum(funsor.config_enumerate(model.declare), -2)
        joint, alone = (
            funsor.log_density(summed, (knowledge, examples, own), {}, theta)[0] for own in (query, None)
        )
        return joint - alone, gaussian_blocks.certain(knowledge.prior, theta)

    expected, point = float64(kernel(declared))()
    posterior = Posterior(evenly(trees.take(point, None)))
    assert_allclose(model.score(knowledge, posterior, in_precision(query, np.float32)), expected, atol=1e-3)
