import jax
import numpy as np
import pytest
from helpers import scenery
from numpy.testing import assert_allclose

from oneshot_jax.preprocessing import validation
from oneshot_zoo.features.salient import whole_picture
from oneshot_zoo.features.salient.foreground import in_the_middle, on_the_thing

SCENES = [scenery(seed, 140, 140) for seed in range(8)]
PIXELS = np.stack([scene[shift : shift + 128, shift : shift + 128] for scene in SCENES for shift in (0, 6)])


@pytest.mark.parametrize("foreground", [False, True])
def test_each_block_tells_a_shifted_scene_from_another_and_a_blank_picture_is_finite(foreground):
    vocabulary = whole_picture.fit_vocabulary(PIXELS, 32, foreground, 8, 0)
    for block in map(np.asarray, whole_picture.describe(vocabulary, PIXELS, foreground=foreground)):
        assert validation.pair_error(block - block.mean(0), np.arange(16) // 2) < 0.1
    blank = np.full_like(PIXELS, 255)
    for fitted in (vocabulary, whole_picture.fit_vocabulary(blank, 32, foreground, 8, 0)):
        described = whole_picture.describe(fitted, np.concatenate([blank[:8], PIXELS[:8]]), foreground=foreground)
        assert np.isfinite(np.hstack(described)).all()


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
    fast = jax.jit(whole_picture._fisher_vector)(vocabulary, patches, in_the_middle(places))
    assert_allclose(fast, moments.ravel() / np.linalg.norm(moments), atol=1e-3)


def test_places_follow_a_thing_that_moves_and_grows():
    places = whole_picture._places()

    def corners(left, top, side):
        """Where the patches at the thing's corners are placed."""
        pixels = np.full((128, 128, 3), 200, np.uint8)
        pixels[top : top + side, left : left + side] = 200, 30, 30
        ends = np.array([[left, top], [left + side, top + side]]) / 128 - 0.5
        is_inside = ((places > ends[0]) & (places < ends[1])).all(1)
        placed = jax.jit(lambda pixels: on_the_thing(pixels, places, is_inside * 1.0))(pixels)
        return placed.places[np.linalg.norm(places - ends[:, None], axis=2).argmin(1)]

    for thing in [(12, 52, 40), (60, 20, 52), (24, 24, 80)]:
        assert_allclose(corners(*thing), [[-0.4, -0.4], [0.4, 0.4]], atol=0.08)
