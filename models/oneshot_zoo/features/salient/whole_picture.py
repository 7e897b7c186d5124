"""A descriptor of a whole picture: its outline, the statistics of its patches, and its colours."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from oneshot_jax.data.gradients import locally_normalised, orientation_histograms
from oneshot_jax.preprocessing.components import principal_axes
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.features import histograms
from oneshot_zoo.features.salient.foreground import Placed, in_the_middle, on_the_thing

SIDE = 128
PICTURES_FOR_VOCABULARY = 320
_GRIDS = ((32, 2), (22, 1), (16, 1))  # Cells a side, and cells between patches of four by four.
_DIMENSIONS, _COLOURS = 40, 400
_PLACE_WEIGHT, _SOFTNESS = 1.5, 1.5
_BLOCK_WEIGHTS = np.array([1, 0.4, 0.22])


class Vocabulary(NamedTuple):
    """Typical patches of the known pictures, each with a place."""

    centre: Float[np.ndarray, " descriptor"]
    basis: Float[np.ndarray, "descriptor dimensions"]
    words: Float[np.ndarray, "words dimensions+2"]
    variance: Float[np.ndarray, ""]
    """Of a patch about its word, along one axis."""
    colours: Int[np.ndarray, " bins"]
    weights: Float[np.ndarray, " blocks"]


class Blocks(NamedTuple):
    patches: Float[Array, "pictures statistics"]
    outline: Float[Array, "pictures outline"]
    colours: Float[Array, "pictures bins"]


def _grey(pixels: UInt8[Array, "side side 3"]) -> Float[Array, "side+2 side+2"]:
    red, green, blue = (pixels[..., channel] / 255 for channel in range(3))
    return jnp.pad(0.299 * red + 0.587 * green + 0.114 * blue, 1, mode="edge")


def _patches(grey: Float[Array, "side+2 side+2"]) -> Float[Array, "patches 128"]:
    found = []
    for cells, step in _GRIDS:
        grid, starts = orientation_histograms(grey, cells, 8, True), cells - 3
        shifted = [
            grid[down : down + starts : step, right : right + starts : step] for down, right in np.ndindex(4, 4)
        ]
        patches = jnp.concatenate(shifted, -1).reshape(-1, 128)
        found.append(jnp.sqrt(patches / (patches.sum(1, keepdims=True) + 0.16 * (SIDE / cells) ** 2)))
    return jnp.concatenate(found)


def _places() -> Float[np.ndarray, "patches 2"]:
    axes = [(np.arange(0, cells - 3, step, dtype=np.float32) + 2) / cells - 0.5 for cells, step in _GRIDS]
    return np.concatenate([np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2) for axis in axes])


def _placed_patches(
    pixels: UInt8[Array, "side side 3"], grey: Array, foreground: bool
) -> tuple[Float[Array, "patches 128"], Placed]:
    patches = _patches(grey)
    return patches, on_the_thing(pixels, _places(), patches.sum(1)) if foreground else in_the_middle(_places())


def _fisher_vector(
    vocabulary: Vocabulary, patches: Float[Array, "patches 128"], placed: Placed
) -> Float[Array, " statistics"]:
    """How the patches near each word depart from it, in mean and in variance."""
    words, variance = vocabulary.words, vocabulary.variance
    points = jnp.hstack([(patches - vocabulary.centre) @ vocabulary.basis, _PLACE_WEIGHT * placed.places])
    shares = jax.nn.softmax((points @ words.T - (words**2).sum(1) / 2) / (_SOFTNESS * variance), 1)
    shares *= placed.weights[:, None]
    counts, sums, squares = shares.sum(0)[:, None], shares.T @ points, shares.T @ points**2
    scatter = squares - 2 * words * sums + counts * (words**2 - variance)
    moments = jnp.hstack([sums - counts * words, scatter / jnp.sqrt(2 * variance)]) / jnp.sqrt(counts + 1)
    # The powers keep a repeated texture, or one busy word, from outweighing the rest.
    moments = moments * (moments**2 + 1e-8) ** -0.2
    moments /= (jnp.linalg.norm(moments, axis=1, keepdims=True) + 1e-3) ** 0.7
    return moments.ravel() / (jnp.linalg.norm(moments) + 1e-12)


def _outline(grey: Float[Array, "side+2 side+2"]) -> Float[Array, " outline"]:
    """Gradient histograms on grids of 8, 4 and 2 cells a side, signed and unsigned."""
    levels = []
    for cells in (8, 4, 2):
        signed = orientation_histograms(grey, cells, 16, True)
        for grid in (signed, signed[..., :8] + signed[..., 8:]):
            levels.append(jnp.sqrt(locally_normalised(grid)).ravel() * (8 / cells) ** 0.5)
    return jnp.concatenate(levels)


def _middle_colours(pixels: UInt8[Array, "side side 3"]) -> Float[Array, " bins"]:
    rim = SIDE // 5
    return histograms.colours(pixels[rim:-rim:2, rim:-rim:2])


def _blocks(vocabulary: Vocabulary, pixels: UInt8[Array, "side side 3"], foreground: bool) -> list[Array]:
    grey = jax.lax.optimization_barrier(_grey(pixels))
    patches = _fisher_vector(vocabulary, *_placed_patches(pixels, grey, foreground))
    return [patches, _outline(grey), _middle_colours(pixels)[vocabulary.colours]]


@cached_on_disk
@kernel
def describe(vocabulary: Vocabulary, pixels: UInt8[Array, "pictures side side 3"], *, foreground: bool) -> Blocks:
    blocks = jax.lax.map(lambda one: _blocks(vocabulary, one, foreground), pixels)
    return Blocks._make(weight * block for weight, block in zip(vocabulary.weights, blocks, strict=True))


@kernel
def _raw(pixels: UInt8[Array, "pictures side side 3"], *, foreground: bool) -> tuple[Array, Placed, Array]:
    return jax.lax.map(lambda one: (*_placed_patches(one, _grey(one), foreground), _middle_colours(one)), pixels)


def _k_means(points: Float[np.ndarray, "n d"], count: int) -> tuple[Float[np.ndarray, "count d"], float]:
    """From shuffled points: the centres, and the variance about them along one axis."""
    centres = points[:count]
    for _ in range(20):
        nearest = (points @ centres.T - (centres**2).sum(1) / 2).argmax(1)
        members = (nearest == np.arange(count)[:, None]).astype(np.float32)
        centres = (members @ points + centres) / (members.sum(1, keepdims=True) + 1)
    return centres, float(np.mean((points - centres[nearest]) ** 2)) + 1e-6


def fit_vocabulary(
    pixels: UInt8[np.ndarray, "pictures side side 3"], count: int, foreground: bool, batch: int, seed: int
) -> Vocabulary:
    patches, placed, colours = in_batches(lambda some: _raw(some, foreground=foreground), pixels, batch)
    # Drawn without replacement, with chances in proportion to their weights.
    lots = np.random.default_rng(seed).exponential(size=placed.weights.size)
    rows = np.argsort(lots / (placed.weights.ravel() + 1e-9))[:30_000]
    sample, places = patches.reshape(-1, 128)[rows], placed.places.reshape(-1, 2)[rows]
    variances, axes = principal_axes(sample - (centre := sample.mean(0)), _DIMENSIONS)
    basis = axes / np.sqrt(_DIMENSIONS * np.maximum(variances, 1e-8))
    basis = basis.astype(np.float32)
    words, variance = _k_means(np.hstack([(sample - centre) @ basis, _PLACE_WEIGHT * places]), count)
    bins = histograms.colour_bins(colours, _COLOURS) if histograms.have_colour(pixels) else np.zeros(0, np.int32)
    plain = Vocabulary(centre, basis, words, np.array(variance, np.float32), bins, np.ones(3, np.float32))
    spreads = [
        np.sqrt(block.var(0).sum() + 1e-6)
        for block in in_batches(lambda b: describe(plain, b, foreground=foreground), pixels, batch)
    ]
    return plain._replace(weights=(_BLOCK_WEIGHTS / spreads).astype(np.float32))
