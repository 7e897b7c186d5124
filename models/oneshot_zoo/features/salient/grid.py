"""Regions on a grid at three scales, each described by histograms of its gradients.

Detected regions seldom repeat from one picture of a category to the next. A grid always has one near the place.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from oneshot_jax.data.gradients import orientation_votes

_CELLS, _BINS = 4, 12
_FAINT = 0.005  # A gradient, in shares of white over two pixels, that counts for little.
_FLAT = 1e-5


class Grid(NamedTuple):
    centres: Float[Array, "regions 2"]
    radii: Float[Array, " regions"]
    histograms: Float[Array, "regions down across bins"]
    present: Bool[Array, " regions"]


def _places(count: Array, most: int, length: Array, half_side: float) -> Float[Array, " most"]:
    """Evenly spread about the middle, so that the patches stay inside a picture that has room for them."""
    span = jnp.maximum(length - 2 * half_side, length / 4)
    return (length - 1) / 2 + (jnp.arange(most) - (count - 1) / 2) * span / jnp.maximum(count - 1, 1)


def _cells(
    places: Float[Array, " places"], side: float, length: Array, pixels: int
) -> Float[Array, "cells pixels"]:
    """The weights that average along one axis, for each cell of each place."""
    middles = (places[:, None] + side * (jnp.arange(_CELLS) - (_CELLS - 1) / 2)).reshape(-1, 1)
    return jnp.maximum(side - jnp.abs(jnp.arange(pixels) - middles), 0) * (jnp.arange(pixels) < length) / side**2


def _at_scale(
    votes: Float[Array, "bins height width"], size: Int[Array, "2"], radius: float, context: float, count: int
) -> Grid:
    (width, height), half_side = size, context * radius
    side, most_rows, most_columns = 2 * half_side / _CELLS, math.isqrt(count), min(3 * math.isqrt(count), count)
    across, down = jnp.maximum(size - 2 * half_side, size / 4) + side
    rows = jnp.clip(jnp.round(jnp.sqrt(count * down / across)).astype(jnp.int32), 1, most_rows)
    columns = jnp.minimum(count // rows, most_columns)
    x, y = _places(columns, most_columns, width, half_side), _places(rows, most_rows, height, half_side)
    pooled = _cells(y, side, height, votes.shape[1]) @ votes @ _cells(x, side, width, votes.shape[2]).T
    pooled = pooled.reshape(_BINS, most_rows, _CELLS, most_columns, _CELLS).transpose(1, 3, 2, 4, 0)
    row, column = jnp.divmod(jnp.minimum(jnp.arange(count), rows * columns - 1), columns)
    histograms = pooled[row, column]
    strength = histograms.sum((1, 2, 3), keepdims=True)
    return Grid(
        jnp.stack([x[column], y[row]], 1),
        jnp.full(count, radius),
        jnp.sqrt(histograms / (strength + _CELLS**2 * _FAINT)),
        (jnp.arange(count) < rows * columns) & (strength.ravel() > _FLAT),
    )


def describe(
    canvas: UInt8[Array, "height width"], size: Int[Array, "2"], radii: tuple[int, int], context: float, count: int
) -> Grid:
    """The picture is at least as wide as it is high, and its edge continues over the rest of the canvas."""
    votes = orientation_votes(jnp.pad(canvas / 255, 1, mode="edge"), _BINS, True)
    counts = count - count // 4 - count // 12, count // 4, count // 12
    scales = zip(np.geomspace(*radii, len(counts)).tolist(), counts, strict=True)
    grids = [_at_scale(votes, size, radius, context, own) for radius, own in scales if own]
    return Grid._make(jnp.concatenate(field) for field in zip(*grids, strict=True))


def mirrored(histograms: Float[Array, "... down across bins"]) -> Float[Array, "... down across bins"]:
    return histograms[..., ::-1, (_BINS // 2 - np.arange(_BINS)) % _BINS]


def transposed(histograms: Float[Array, "... down across bins"]) -> Float[Array, "... across down bins"]:
    return histograms.swapaxes(-3, -2)[..., (_BINS // 4 - np.arange(_BINS)) % _BINS]
