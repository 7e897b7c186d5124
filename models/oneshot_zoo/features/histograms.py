"""Joint histograms of a picture's pixels. Turning a thing about its upright axis changes them little."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel

_BANDS = 4
_TEXTURE_BINS = (_BANDS, 11, 9)
_COLOUR_BINS, _COARSE_BINS = (10, 18, 18), (2, 6, 6)


def _count(places: Sequence[Float[Array, "height width"]], bins: Sequence[int]) -> Array:
    """Places run from 0 to 1. They are counted on a grid twice as fine as the bins."""
    fine = [2 * count - 1 for count in bins]
    steps = [(place * (count - 1) + 0.5).astype(jnp.int32) for place, count in zip(places, fine, strict=True)]
    # Fused into the count, the arithmetic before it would run a pixel at a time.
    index = jax.lax.optimization_barrier(jnp.ravel_multi_index(steps, fine, mode="clip").ravel())
    empty = jnp.zeros(np.prod(fine), jnp.float32)
    return empty.at[index].add(1, mode="promise_in_bounds", wrap_negative_indices=False).reshape(fine)


def _shared(counts: Array, bins: Sequence[int]) -> Array:
    """Along each axis, counts go to the two nearest bins."""
    for count, length in zip(bins, counts.shape, strict=True):
        distance = abs(np.linspace(0, count - 1, length)[:, None] - np.arange(count))
        counts = counts.reshape(length, -1).T @ np.maximum(1 - distance, 0).astype(np.float32)
    return counts


def _squashed(value: Array, fine: float, largest: float) -> Array:
    """From either sign to 0..1, with the most room near zero, where most pixels are."""
    scaled = abs(value) / fine
    return 0.5 + jnp.sign(value) * jnp.log(scaled + jnp.sqrt(scaled**2 + 1)) / (
        2 * float(np.arcsinh(largest / fine))
    )


def colours(pixels: UInt8[Array, "height width 3"]) -> Float[Array, " bins"]:
    """Brightness, red against green, and yellow against blue: in fine bins, and then in coarse ones."""
    red, green, blue = (pixels[..., channel].astype(jnp.float32) for channel in range(3))
    total = red + green + blue
    # The 60 quietens the hue of dark pixels.
    hues = (_squashed(hue / (total + 60), 1 / 12, 1) for hue in (red - green, (red + green) / 2 - blue))
    fine = _shared(_count([jnp.sqrt(total / 765), *hues], _COLOUR_BINS), _COLOUR_BINS).reshape(_COLOUR_BINS)
    return jnp.log1p(jnp.append(fine, _shared(fine, _COARSE_BINS)) / 2)


def varied_bins(histograms: Float[np.ndarray, "pictures bins"], count: int) -> Int[np.ndarray, " count"]:
    """Many bins are empty in every picture."""
    return np.sort(np.argsort(-histograms.std(0), kind="stable")[:count]).astype(np.int32)


def colour_bins(histograms: Float[np.ndarray, "pictures bins"], count: int) -> Int[np.ndarray, " bins"]:
    """So many fine bins, and every coarse one: a new thing may have a colour that no known one has."""
    fine = np.prod(_COLOUR_BINS)
    return np.append(varied_bins(histograms[:, :fine], count), np.arange(fine, histograms.shape[1], dtype=np.int32))


def have_colour(pixels: UInt8[np.ndarray, "pictures height width 3"]) -> bool:
    return bool(np.abs(np.diff(pixels[:, ::4, ::4].astype(np.int16))).mean() > 0.5)


def textures(grey: UInt8[Array, "height width"]) -> Float[Array, " bins"]:
    """Four pairs of local measurements, in each of a few horizontal bands."""
    (height, width), padded = grey.shape, jnp.pad(grey.astype(jnp.float32) / 255, 1, mode="edge")
    across = (padded[:, :-2] + 2 * padded[:, 1:-1] + padded[:, 2:]) / 4
    here, blurred = padded[1:-1, 1:-1], (across[:-2] + 2 * across[1:-1] + across[2:]) / 4
    down, up = padded[2:, 1:-1] - here, padded[:-2, 1:-1] - here
    changes = jnp.stack([down, up, 4 * (here - blurred), -down - up, 4 * (here - across[1:-1])])
    down, up, spot, ridge, upright_ridge = _squashed(changes, 0.03, 0.6)
    rows = ((np.arange(height, dtype=np.float32) + 0.5) * _BANDS / height - 0.5) / (_BANDS - 1)
    band = jnp.broadcast_to(rows[:, None], (height, width))
    pairs = jnp.array([(jnp.sqrt(here), down), (jnp.sqrt(here), spot), (down, up), (ridge, upright_ridge)])
    return jnp.log1p(
        jax.vmap(lambda pair: _shared(_count([band, *pair], _TEXTURE_BINS), _TEXTURE_BINS))(pairs)
    ).ravel()


@cached_on_disk
@kernel
def colours_of_each(pixels: UInt8[Array, "pictures height width 3"]) -> Float[Array, "pictures bins"]:
    return jax.lax.map(colours, pixels)


@cached_on_disk
@kernel
def textures_of_each(grey: UInt8[Array, "pictures height width"]) -> Float[Array, "pictures bins"]:
    return jax.lax.map(textures, grey)
