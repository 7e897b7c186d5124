"""The chopping paper's binary features (section 2.2)."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, UInt8

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture, square
from oneshot_jax.model import Features
from oneshot_jax.plugin import setting
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import Bits

STEPS = ((0, 1), (1, 1), (1, 0), (1, -1))
"""Edge type 2i is a rise in brightness along step i, given as (down, right); type 2i + 1 is a fall."""


class Rectangles(NamedTuple):
    corners: Int[np.ndarray, "features 4"]
    """Top, left, bottom and right, the last two excluded."""
    edge_type: Int[np.ndarray, " features"]


def draw_rectangles(size: int, count: int, seed: int) -> Rectangles:
    rng = np.random.default_rng(seed)
    # Two distinct lines out of size + 1 on each axis: uniform over all rectangles.
    first = rng.integers(size + 1, size=(count, 2))
    second = (first + rng.integers(1, size + 1, size=(count, 2))) % (size + 1)
    corners = np.hstack([np.minimum(first, second), np.maximum(first, second)])
    return Rectangles(corners.astype(np.int32), rng.integers(8, size=count, dtype=np.int32))


def edges(grey: UInt8[Array, "height width pictures"]) -> Bool[Array, "8 height width pictures"]:
    """Figure 2: a step is an edge when it exceeds the six differences around it."""
    height, width, _ = grey.shape
    padded = jnp.pad(grey.astype(jnp.int16), ((2, 2), (2, 2), (0, 0)), mode="edge")

    def at(down: int, right: int) -> Array:
        return padded[2 + down : 2 + down + height, 2 + right : 2 + right + width]

    found = []
    for down, right in STEPS:
        here, there = at(0, 0), at(down, right)
        around_here = (at(right, -down), at(-right, down), at(-down, -right))
        around_there = (
            at(down + right, right - down),
            at(down - right, right + down),
            at(2 * down, 2 * right),
        )
        differences = [abs(n - here) for n in around_here] + [abs(n - there) for n in around_there]
        largest = functools.reduce(jnp.maximum, differences)
        found += [there - here > largest, here - there > largest]
    return jnp.stack(found)


def _running_sum(counts: Array, axis: int) -> Array:
    """Sums before each position and after the last. XLA's `cumsum` is several times slower."""

    def add(total: Array, row: Array) -> tuple[Array, Array]:
        return total + row, total

    rows = jnp.moveaxis(counts, axis, 0)
    last, before = jax.lax.scan(add, jnp.zeros_like(rows[0]), rows)
    return jnp.moveaxis(jnp.concatenate([before, last[None]]), 0, axis)


@cached_on_disk
@kernel
def any_edge(rectangles: Rectangles, grey: UInt8[Array, "pictures height width"]) -> Array:
    # Pictures go last, so that each look-up in the integral image copies one contiguous row.
    counts = edges(grey.transpose(1, 2, 0)).transpose(1, 2, 0, 3).astype(jnp.uint16)
    integral = _running_sum(_running_sum(counts, 0), 1)
    top, left, bottom, right = rectangles.corners.T
    kind = rectangles.edge_type
    inside = integral[bottom, right, kind] - integral[top, right, kind]
    inside -= integral[bottom, left, kind] - integral[top, left, kind]
    return jnp.packbits(inside > 0, axis=0, bitorder="little").T


class EdgeRectangles(Features):
    """Is there an edge of one of eight types anywhere in a rectangle?"""

    state_type: ClassVar[Any] = Rectangles
    signal_type: ClassVar[Any] = Bits

    size: int = setting(38, "Side to which pictures are squeezed, in pixels.", ge=4, le=255)
    count: int = setting(10_000, "Rectangles, drawn uniformly.", ge=8, le=10**6)

    def fit(self, known: Dataset, seed: int) -> Rectangles:
        return draw_rectangles(self.size, self.count, seed)

    def prepare(self, picture: Picture) -> np.ndarray:
        return square(picture.image(), self.size, "L")

    def extractor(self, state: Rectangles) -> Callable[[np.ndarray], Bits]:
        return lambda grey: Bits(any_edge(state, grey))
