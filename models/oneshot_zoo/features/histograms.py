"""Joint histograms of a picture's pixels. Turning a thing about its upright axis changes them little."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt8

from oneshot_jax.parallel import kernel

_BANDS = 4
_COLOUR_BINS = (10, 18, 18)


def _log_histogram(places: Sequence[Float[Array, "height width"]], bins: Sequence[int], gain: float) -> Array:
    """Places run from 0 to 1. Pixels are counted on a grid twice as fine, then shared between the nearest bins."""
    fine = [2 * count - 1 for count in bins]
    steps = [(place * (count - 1) + 0.5).astype(jnp.int32) for place, count in zip(places, fine, strict=True)]
    # Fused into the count, the arithmetic before it would run a pixel at a time.
    index = jax.lax.optimization_barrier(jnp.ravel_multi_index(steps, fine, mode="clip").ravel())
    counts = (
        jnp.zeros(np.prod(fine), jnp.float32)
        .at[index]
        .add(1, mode="promise_in_bounds", wrap_negative_indices=False)
    )
    for count, length in zip(bins, fine, strict=True):
        shares = np.maximum(1 - abs(np.arange(length)[:, None] / 2 - np.arange(count)), 0).astype(np.float32)
        counts = counts.reshape(length, -1).T @ shares
    return jnp.log1p(gain * counts.ravel())


def _squashed(value: Array, fine: float, largest: float) -> Array:
    """From either sign to 0..1, with the most room near zero, where most pixels are."""
    scaled = abs(value) / fine
    return 0.5 + jnp.sign(value) * jnp.log(scaled + jnp.sqrt(scaled**2 + 1)) / (
        2 * float(np.arcsinh(largest / fine))
    )


def colours(pixels: UInt8[Array, "height width 3"]) -> Float[Array, " bins"]:
    """Brightness, red against green, and yellow against blue."""
    red, green, blue = (pixels[..., channel].astype(jnp.float32) for channel in range(3))
    total = red + green + blue
    # The 60 quietens the hue of dark pixels.
    hues = (_squashed(hue / (total + 60), 1 / 12, 1) for hue in (red - green, (red + green) / 2 - blue))
    return _log_histogram([jnp.sqrt(total / 765), *hues], _COLOUR_BINS, 0.5)


def varied_bins(histograms: Float[np.ndarray, "pictures bins"], count: int) -> Int[np.ndarray, " count"]:
    """Many bins are empty in every picture."""
    return np.sort(np.argsort(-histograms.std(0), kind="stable")[:count]).astype(np.int32)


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
    return jax.vmap(lambda pair: _log_histogram([band, *pair], (_BANDS, 11, 9), 1.0))(pairs).ravel()


@kernel
def colours_of_each(pixels: UInt8[Array, "pictures height width 3"]) -> Float[Array, "pictures bins"]:
    return jax.lax.map(colours, pixels)


@kernel
def textures_of_each(grey: UInt8[Array, "pictures height width"]) -> Float[Array, "pictures bins"]:
    return jax.lax.map(textures, grey)
