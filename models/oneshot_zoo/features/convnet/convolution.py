"""Convolution and pooling of maps laid out as rows x columns x pictures x channels."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "side side pictures channels"]

# Winograd's F(4, 3), as in Lavin and Gray (2016): four outputs of a three-tap filter from six products.
_INPUT = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FILTER = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
# Past these, the transforms cost more than they save.
_LONGEST_SIDE, _FEWEST_PICTURES = 16, 8


@functools.cache
def _transforms(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Into and out of the six products of every tile along one axis."""
    tiles = -(-side // 4)
    inward, outward = np.zeros((6, tiles, 4 * tiles + 2), np.float32), np.zeros((4 * tiles, 6, tiles), np.float32)
    for tile in range(tiles):
        inward[:, tile, 4 * tile :][:, :6], outward[4 * tile :][:4, :, tile] = _INPUT, _OUTPUT
    return inward.reshape(6 * tiles, -1)[:, 1 : side + 1], outward[:side].reshape(side, -1)


def _along_both_axes(matrix: np.ndarray, x: Array) -> Array:
    new, old = matrix.shape
    return jnp.broadcast_to(matrix, (new, new, old)) @ (matrix @ x.reshape(old, -1)).reshape(new, old, -1)


def _by_winograd(x: Maps, weight: Array) -> Maps:
    """A quarter of the multiplications, and all of it matrix products, as is its gradient."""
    (side, _, pictures, inputs), outputs = x.shape, weight.shape[-1]
    inward, outward = _transforms(side)
    tiles = len(inward) // 6
    filters = (np.kron(_FILTER, _FILTER).astype(np.float32) @ weight.reshape(9, -1)).reshape(
        6, 1, 6, inputs, outputs
    )
    products = _along_both_axes(inward, x).reshape(6, tiles, 6, -1, inputs) @ jnp.repeat(filters, tiles, 1)
    return _along_both_axes(outward, products).reshape(side, side, pictures, outputs)


def convolved(x: Maps, weight: Float[Array, "side side inputs outputs"], stride: int) -> Maps:
    suits = len(weight) == 3 and stride == 1 and len(x) <= _LONGEST_SIDE and x.shape[2] >= _FEWEST_PICTURES
    if suits and jax.default_backend() == "cpu":
        return _by_winograd(x, weight)
    x, layout = jnp.moveaxis(x, 2, 0), ("NHWC", "HWIO", "NHWC")  # In a loop, XLA is 20 times slower with any other.
    return jnp.moveaxis(
        jax.lax.conv_general_dilated(x, weight, (stride,) * 2, "SAME", dimension_numbers=layout), 0, 2
    )


def pooled(x: Maps) -> Maps:
    """The greatest of each two by two."""
    half = len(x) // 2
    return x.reshape(half, 2, half, 2, *x.shape[2:]).max((1, 3))
