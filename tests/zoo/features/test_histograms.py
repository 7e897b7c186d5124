import numpy as np
from helpers import scenery
from numpy.testing import assert_allclose

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.given import as_pictures
from oneshot_jax.fitting.extraction import extract
from oneshot_zoo.features import histograms
from oneshot_zoo.features.edges.with_colours import EdgesAndColours

PICTURES = np.stack([scenery(seed, 40, 40) for seed in range(6)])


def test_colours_are_a_linearly_shared_histogram_of_places_rounded_to_half_a_bin():
    red, green, blue = PICTURES[0].reshape(-1, 3).T.astype(float)
    total = red + green + blue
    hues = [np.arcsinh(12 * hue / (total + 60)) / np.arcsinh(12) for hue in (red - green, (red + green) / 2 - blue)]
    places = [np.sqrt(total / 765), *(0.5 + hue / 2 for hue in hues)]
    shares = [
        np.maximum(1 - abs(np.floor(2 * place * (bins - 1) + 0.5)[:, None] / 2 - np.arange(bins)), 0)
        for place, bins in zip(places, (10, 18, 18), strict=True)
    ]
    counts = 2 * np.expm1(histograms.colours_of_each(PICTURES[:1])[0, :3240])
    assert abs(counts - np.einsum("pi,pj,pk->ijk", *shares).ravel()).sum() < 3


def test_textures_count_every_pixel_and_know_up_from_down_but_not_left_from_right():
    grey = PICTURES[0, ..., 0]
    plain, mirrored, upended = np.expm1(histograms.textures_of_each(np.stack([grey, grey[:, ::-1], grey[::-1]])))
    assert_allclose(plain.reshape(4, -1).sum(1), grey.size, rtol=1e-4)
    assert abs(plain - mirrored).sum() < 0.005 * plain.sum() < 0.1 * plain.sum() < abs(plain - upended).sum()


def test_colour_counts_only_if_the_known_pictures_have_it():
    features, grey = EdgesAndColours(edges=16, textures=16, colours=16), PICTURES[..., 0]
    widths = []
    for arrays in (PICTURES, grey):
        known = Dataset(as_pictures(list(arrays)), list("abcdef"))
        widths.append(extract(features, features.fit(known, 0), as_pictures([PICTURES[0], grey[0]])).shape[1])
    assert widths == [48 + 72, 32]


def test_colours_that_no_known_picture_has_are_still_told_apart():
    features, reddish = (
        EdgesAndColours(edges=1, textures=0, colours=40),
        (PICTURES * [1, 0.3, 0.1]).astype(np.uint8),
    )
    state = features.fit(Dataset(as_pictures(list(reddish)), list("abcdef")), 0)
    plain = [np.full((9, 9, 3), colour, np.uint8) for colour in ((20, 180, 20), (24, 170, 20), (20, 20, 180))]
    green, other_green, blue = extract(features, state, as_pictures(plain)).astype(float)
    assert np.linalg.norm(green - blue) > 5 * np.linalg.norm(green - other_green)
