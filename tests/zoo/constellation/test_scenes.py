import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from oneshot_jax.signals import Regions
from oneshot_zoo.constellation.scenes import as_scenes, fit_background


def test_normalised_appearances_keep_only_their_direction_and_are_equally_likely_as_background():
    rng, ones = np.random.default_rng(0), np.ones((8, 5))
    regions = Regions(rng.random((8, 5, 2)), ones, rng.gamma(2, size=(8, 5, 6)), ones > 0, np.ones((8, 2)))
    background = fit_background(regions, 3, 1, True, 0)
    bolder = regions._replace(descriptor=3 * regions.descriptor - 2 * background.centre)
    plain, bold = (as_scenes(background, own, normalised=True) for own in (regions, bolder))
    assert_allclose(bold.appearance, plain.appearance, atol=1e-5)
    assert_allclose(plain.log_background, 3 * stats.norm.logpdf(1), atol=1e-4)
