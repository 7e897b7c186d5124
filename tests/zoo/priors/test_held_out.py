import numpy as np
from numpy.testing import assert_allclose

from oneshot_jax.model import Known
from oneshot_jax.signals import Regions
from oneshot_zoo.constellation.hypotheses import Search
from oneshot_zoo.constellation.prior_context import prior_context
from oneshot_zoo.constellation.scenes import Scene
from oneshot_zoo.priors.conjugate import BackgroundCentred
from oneshot_zoo.priors.held_out import HeldOut

MEAN, COVARIANCE, STRENGTH = np.array([1.0, -2.0]), np.array([[0.03, 0.02], [0.02, 0.08]]), 0.5


def context(looks, classes):
    """Of pictures whose regions have these appearances, against a flat background."""
    ones = np.ones(looks.shape[:2])
    regions = Regions(np.zeros((*ones.shape, 2)), ones, looks, ones > 0, np.ones((len(looks), 2)))

    def scenes_of(own):
        return Scene(own.position, own.radius, own.descriptor, 0 * own.radius, own.present)

    return prior_context(Known(regions, classes, regions, 0), scenes_of, 1, Search()).of("appearance")


def test_it_recovers_the_prior_that_the_categories_came_from():
    rng, count = np.random.default_rng(0), 1500
    means = rng.multivariate_normal(MEAN, COVARIANCE / STRENGTH, count)
    parts = np.repeat(means, 2, 0) + rng.multivariate_normal([0, 0], COVARIANCE, 2 * count)
    given = context(parts[:, None], np.repeat(np.arange(count), 2))
    found = HeldOut(categories=count, share=0.9999, mean_strength=STRENGTH, appearance_spread=0.05).block(given)
    assert_allclose(found.mean, MEAN, atol=0.04)
    assert_allclose(found.covariance, COVARIANCE, atol=0.005)


def test_parts_are_found_again_in_another_order():
    looks = 30 * np.random.default_rng(0).normal(size=(5, 2))
    given = context(np.stack([looks, looks[::-1] + 0.5]), np.zeros(2, int))
    taught, found = given.sightings(BackgroundCentred(mean_strength=1e-3).block(given), 1, 2)
    assert_allclose(abs(found - taught), np.full((10, 2), 0.5))


def test_without_categories_it_is_background_centred():
    given = context(np.ones((4, 3, 2)), np.array([0, 0, 1, 1]))
    assert_allclose(HeldOut(categories=0).block(given).rate, BackgroundCentred().block(given).rate)
