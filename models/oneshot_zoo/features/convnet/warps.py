"""Random warps of small pictures, for training and for averaging over views."""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.ndimage import map_coordinates
from jaxtyping import Array, Float, Int, PRNGKeyArray

from oneshot_jax.plugin import Settings, setting


class Warps(Settings):
    """How far a picture may change and still show the same thing."""

    turn: float = setting(0.2, "Largest rotation and shear, in radians.", ge=0)
    stretch: float = setting(0.2, "Largest log change of width and of height.", ge=0)
    shift: float = setting(0.05, "Largest shift, as a share of the side.", ge=0)
    bend: float = setting(0.0, "Size of smooth local distortions, as a share of the side.", ge=0)
    contrast: float = setting(0.1, "Largest log change of contrast.", ge=0)


def warp(
    picture: Float[Array, "side side channels"],
    symmetry: Int[Array, ""],
    key: PRNGKeyArray,
    warps: Warps,
    strength: Float[Array, ""] | float,
) -> Float[Array, "side side channels"]:
    """A random view. The bits of `symmetry` then mirror it, turn it over and transpose it."""
    side = len(picture)
    draws = strength * jax.random.uniform(key, (40,), minval=-1, maxval=1)
    turn, shear = warps.turn * draws[0], warps.turn * draws[1] / 2
    rotation = jnp.array([[jnp.cos(turn), shear - jnp.sin(turn)], [jnp.sin(turn) + shear, jnp.cos(turn)]])
    linear = rotation * jnp.exp(warps.stretch * draws[2:4])
    rows, columns = jnp.mgrid[:side, :side] - (side - 1) / 2
    columns, rows = jnp.where(symmetry & 1, -columns, columns), jnp.where(symmetry & 2, -rows, rows)
    grid = jnp.where(symmetry & 4, jnp.stack([columns, rows]), jnp.stack([rows, columns]))
    source = linear[:, 0, None, None] * grid[0] + linear[:, 1, None, None] * grid[1] + (side - 1) / 2
    source += side * warps.shift * draws[4:6, None, None]
    if warps.bend:
        source += side * warps.bend * jax.image.resize(draws[8:].reshape(2, 4, 4), source.shape, "cubic")
    sample = jax.vmap(lambda plane: map_coordinates(plane, list(source), 1, "nearest"), 2, 2)
    return sample(picture) * jnp.exp(warps.contrast * draws[6])


def views(pixels: Any, symmetry: Any, keys: PRNGKeyArray, warps: Warps, strength: Any) -> Array:
    def view(picture: Array, symmetry: Array, key: PRNGKeyArray) -> Array:
        return warp(picture / 127.5 - 1, symmetry, key, warps, strength)

    return jax.vmap(view)(pixels, symmetry, keys)
