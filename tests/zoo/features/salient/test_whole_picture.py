import jax
import numpy as np
from helpers import scenery
from numpy.testing import assert_allclose

from oneshot_jax.preprocessing import validation
from oneshot_zoo.features.salient import whole_picture

SCENES = [scenery(seed, 140, 140) for seed in range(8)]
PIXELS = np.stack([scene[shift : shift + 128, shift : shift + 128] for scene in SCENES for shift in (0, 6)])


def test_each_block_tells_a_shifted_scene_from_another_and_a_blank_picture_is_finite():
    vocabulary = whole_picture.fit_vocabulary(PIXELS, 8, 0)
    for block in map(np.asarray, whole_picture.describe(vocabulary, PIXELS)):
        assert validation.pair_error(block - block.mean(0), np.arange(16) // 2) < 0.1
    blank = np.full_like(PIXELS, 255)
    for fitted in (vocabulary, whole_picture.fit_vocabulary(blank, 8, 0)):
        assert np.isfinite(np.hstack(whole_picture.describe(fitted, np.concatenate([blank[:8], PIXELS[:8]])))).all()


def test_the_fisher_vector_equals_a_sum_over_patches():
    rng, places = np.random.default_rng(0), whole_picture._places()
    patches, basis, words = (
        rng.normal(size=(len(places), 128)),
        rng.normal(size=(128, 3)) / 11,
        rng.normal(size=(4, 5)),
    )
    vocabulary = whole_picture.Vocabulary(np.zeros(128), basis, words, 0.8, None, None)
    offsets = np.hstack([patches @ basis, 1.5 * places])[:, None] - words
    shares = np.exp(-(offsets**2).sum(2) / (2 * 1.5 * 0.8))
    shares *= np.exp(-7 * (places**2).sum(1, keepdims=True)) / shares.sum(1, keepdims=True)
    moments = np.einsum("pw,pwd->wd", shares, np.dstack([offsets, (offsets**2 - 0.8) / 1.6**0.5]))
    moments = np.sign(moments) * abs(moments / np.sqrt(shares.sum(0)[:, None] + 1)) ** 0.6
    moments /= (np.linalg.norm(moments, axis=1, keepdims=True) + 1e-3) ** 0.7
    fast = jax.jit(whole_picture._fisher_vector)(vocabulary, patches)
    assert_allclose(fast, moments.ravel() / np.linalg.norm(moments), atol=1e-3)
