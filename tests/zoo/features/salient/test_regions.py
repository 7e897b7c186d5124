import numpy as np
import pytest
from helpers import compilations, scenery
from skimage.filters import rank
from skimage.morphology import disk

from oneshot_jax.data.given import as_pictures
from oneshot_jax.fitting.extraction import extract
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.features.salient import kadir_brady
from oneshot_zoo.features.salient.regions import SalientRegions

measure = kernel(kadir_brady.entropies_and_changes)


@pytest.mark.parametrize(("width", "height", "smallest"), [(64, 48, 2), (55, 55, 13), (109, 28, 13)])
def test_entropies_and_changes_match_scikit_image(width, height, smallest):
    layout = kadir_brady.Layout(64 * 48, smallest, 14)
    grey = scenery(0, width, height)[..., 0]
    grey[:, : width // 3] = 90  # A flat patch overflows a byte.
    pitch, rows = layout.half_pitch(width), (height + 1) // 2
    entropy, change = (
        np.asarray(found)[:, : rows * pitch].reshape(-1, rows, pitch)[..., : (width + 1) // 2]
        for found in measure(kadir_brady.flatten(grey, layout), width, layout=layout)
    )
    for radius in (smallest - 1, 13, 15):
        row = radius - layout.innermost
        np.testing.assert_allclose(entropy[row], rank.entropy(grey >> 4, disk(radius))[::2, ::2], atol=1e-5)
        inner, outer = (rank.windowed_histogram(grey >> 4, disk(r), n_bins=16) for r in (radius - 1, radius))
        np.testing.assert_allclose(change[row], np.abs(outer - inner).sum(-1)[::2, ::2], atol=1e-5)


@pytest.mark.parametrize("upright", [False, True])
def test_a_disc_is_found_at_its_place_and_scale(upright):
    rows, columns = np.mgrid[:128, :192]
    grey = (255 * ((rows - 50) ** 2 + (columns - 120) ** 2 > 12**2)).astype(np.uint8)
    regions, unit = (
        extract(SalientRegions(regions=12, mirrored=True), None, as_pictures(grey.T if upright else grey)),
        (128 * 192) ** 0.5,
    )
    np.testing.assert_allclose(regions.position[0, 0] * unit, (50, 120) if upright else (120, 50), atol=4.6)
    # Entropy peaks where the disc fills half the window.
    assert regions.radius[0, 0] * unit == pytest.approx(12 * 2**0.5, abs=1.1)


def test_new_picture_sizes_compile_nothing(own_cache):
    features = SalientRegions(regions=12, mirrored=True)
    extract(features, None, as_pictures(scenery(0)))
    with compilations() as seen:
        for size in [(1, 1), (31, 500), (900, 40), (333, 334)]:
            assert np.isfinite(extract(features, None, as_pictures(scenery(1, *size))).descriptor).all()
    assert not seen


def test_regions_keep_their_spacing_and_stay_inside():
    features = SalientRegions(regions=12, area=64 * 48, smallest=4, largest=9, spacing=0.5, inside=True)
    position, radius, _, present, extent = (a[0] for a in extract(features, None, as_pictures(scenery(2)))[:5])
    assert present.all()
    assert (position > radius[:, None]).all()
    assert (extent - position > radius[:, None]).all()
    earlier, later = np.triu_indices(12, 1)
    apart = np.linalg.norm(position[earlier] - position[later], axis=1) / radius[earlier]
    assert 0.5 < apart.min() <= 1


def test_raw_patches_keep_brightness_and_zoom_keeps_size():
    features = SalientRegions(regions=4, area=64 * 48, smallest=4, largest=9, descriptor="raw", zoom=1.0)
    grey = scenery(2, 40, 30)[..., 0] // 2
    dark, light = (extract(features, None, as_pictures(picture)) for picture in (grey, grey + 64))
    np.testing.assert_allclose(light.descriptor - dark.descriptor, 64 / 255, atol=1e-5)
    pixels = dark.radius[dark.present] * (40 * 30) ** 0.5
    assert len(pixels)
    assert np.allclose(pixels, pixels.round(), atol=1e-4)
