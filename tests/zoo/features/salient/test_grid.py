import numpy as np
import pytest
from helpers import scenery

from oneshot_jax.data.given import as_pictures
from oneshot_jax.fitting.extraction import extract
from oneshot_jax.runtime import trees
from oneshot_zoo.features.salient.regions import SalientRegions

FEATURES = SalientRegions(detector="grid", regions=24, area=64 * 48, smallest=4, largest=8, mirrored=True)
UNIT = (64 * 48) ** 0.5


def regions_of(grey):
    return trees.take(extract(FEATURES, None, as_pictures(np.ascontiguousarray(grey))), 0)


def histograms_by_hand(grey, centre, radius):
    down, across = np.gradient(np.pad(grey / 255, 1, "edge"))
    found, side = np.zeros((4, 4, 12)), radius * FEATURES.context / 2
    for row, column in np.ndindex(grey.shape):
        gradient = 2 * (across[row + 1, column + 1] + 1j * down[row + 1, column + 1])
        lower, share = divmod(np.angle(gradient) / (2 * np.pi) * 12, 1)
        x, y = (
            np.maximum(1 - abs((a + 0.5 - b) / side + 1.5 - np.arange(4)), 0)
            for a, b in zip((column, row), centre, strict=True)
        )
        for direction, weight in ((lower, 1 - share), (lower + 1, share)):
            found[..., int(direction) % 12] += abs(gradient) * weight * np.outer(y, x) / side**2
    return np.sqrt(found / (found.sum() + 0.08)).ravel()


@pytest.mark.parametrize("size", [(64, 48), (48, 64)])
def test_descriptors_are_the_histograms_at_their_places(size):
    grey = scenery(0, *size)[..., 0]
    regions = regions_of(grey)
    assert regions.present.sum() > 20
    for row in np.flatnonzero(regions.present)[[1, -1]]:
        expected = histograms_by_hand(grey, regions.position[row] * UNIT, regions.radius[row] * UNIT)
        np.testing.assert_allclose(regions.descriptor[row], expected, atol=1e-3)


def test_mirrored_descriptors_are_those_of_the_mirror_image():
    grey = scenery(1, 64, 48)[..., 0]
    plain, flipped = regions_of(grey), regions_of(grey[:, ::-1])
    across = np.abs(plain.extent[0] - plain.position[:, None, 0] - flipped.position[:, 0])
    others = np.abs(plain.position[:, None, 1] - flipped.position[:, 1]) + np.abs(
        plain.radius[:, None] - flipped.radius
    )
    np.testing.assert_allclose(
        plain.mirrored_descriptor, flipped.descriptor[(across + others).argmin(1)], atol=1e-3
    )


@pytest.mark.parametrize("size", [(1, 1), (500, 31), (60, 60)])
def test_a_blank_picture_has_no_regions(size):
    regions = regions_of(np.full(size, 200, np.uint8))
    assert not regions.present.any()
    assert np.isfinite(regions.descriptor).all()
