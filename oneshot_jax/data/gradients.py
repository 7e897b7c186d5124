"""Histograms of oriented gradients."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def orientation_votes(
    patch: Float[Array, "height+2 width+2"], bins: int, signed: bool
) -> Float[Array, "bins height width"]:
    """Each pixel's gradient strength, shared linearly between the two nearest directions.

    The patch has a rim of one pixel. Unless `signed`, opposite directions are the same.
    """
    across, down = patch[1:-1, 2:] - patch[1:-1, :-2], patch[2:, 1:-1] - patch[:-2, 1:-1]
    direction = jnp.arctan2(down, across) * bins / (2 * jnp.pi if signed else jnp.pi)
    distance = jnp.abs((direction - jnp.arange(bins)[:, None, None] + bins / 2) % bins - bins / 2)
    return jnp.hypot(across, down) * jnp.maximum(1 - distance, 0)


def orientation_histograms(
    patch: Float[Array, "side+2 side+2"], cells: int, bins: int, signed: bool
) -> Float[Array, "cells cells bins"]:
    """The votes by cell, shared linearly between neighbouring cells."""
    votes, side = orientation_votes(patch, bins, signed), len(patch) - 2
    place = (jnp.arange(side) + 0.5) * cells / side - 0.5
    share = jnp.maximum(1 - jnp.abs(place - jnp.arange(cells)[:, None]), 0)
    return (share @ votes @ share.T).transpose(1, 2, 0)


def locally_normalised(histograms: Float[Array, "cells cells bins"]) -> Float[Array, "cells cells bins"]:
    """Dalal and Triggs's normalisation by the four 2 x 2 blocks around each cell, clipped and averaged."""
    energy = jnp.pad((histograms**2).sum(-1), 1, mode="edge")
    blocks = (energy[1:, 1:] + energy[1:, :-1] + energy[:-1, 1:] + energy[:-1, :-1] + 1e-2)[..., None]
    around = (blocks[1:, 1:], blocks[1:, :-1], blocks[:-1, 1:], blocks[:-1, :-1])
    return sum(jnp.minimum(histograms / jnp.sqrt(block), 0.2) for block in around) / jnp.float32(4)
