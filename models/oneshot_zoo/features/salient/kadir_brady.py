"""Kadir and Brady's detector (2001): discs whose grey-level entropy peaks over scale.

A picture of any proportions is laid out as one flat run of pixels with a gutter between its rows. A shift
in the picture is then a shift in the run, so one compiled kernel serves every picture.

A pixel is a 16-bin histogram with a byte for each bin, in four 32-bit words. Running sums of these overflow
freely: the ring between two successive discs has under 256 pixels, so its counts still come out exact.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt8, UInt32

from oneshot_zoo.common.entropy import first_largest, n_log2_n

MOST_ELONGATED = 4
LARGEST_RADIUS = 36
_LARGEST_WHOLE_DISC = 9
_OUTSIDE = 16
_ROWS_AT_ONCE = 6


class Layout(NamedTuple):
    area: int
    smallest: int
    largest: int

    @property
    def reach(self) -> int:
        """The radius of the largest disc measured: a peak needs a neighbour on each side."""
        return self.largest + 1

    @property
    def innermost(self) -> int:
        """The radius of the first disc measured. Its counts must fit a byte, as a ring's do."""
        return min(self.smallest - 2, _LARGEST_WHOLE_DISC)

    @property
    def canvas(self) -> tuple[int, int]:
        """Holds any picture of this area that is at least as wide as it is high."""
        return math.isqrt(self.area), math.isqrt(self.area * MOST_ELONGATED) + 2

    def half_pitch(self, width: int | Array) -> int | Array:
        return (width + self.reach + 2) // 2

    @property
    def centres(self) -> int:
        """Discs are centred on every second pixel of every second row."""
        height, width = self.canvas
        return 16 * math.ceil((self.area + (height + 1) * (self.reach + 2) + width) / 64)

    @property
    def margin(self) -> int:
        return int(self.half_pitch(self.canvas[1]) * (self.reach // 2 + 2))


def flatten(grey: UInt8[np.ndarray, "height width"], layout: Layout) -> UInt8[np.ndarray, "2 run"]:
    """Histogram bins of the even rows and of the odd rows."""
    height, width = grey.shape
    rows = np.full((height, 2 * int(layout.half_pitch(width))), _OUTSIDE, np.uint8)
    rows[:, :width] = grey >> 4
    runs = np.full((2, 2 * (layout.centres + 2 * layout.margin)), _OUTSIDE, np.uint8)
    for run, own in zip(runs, (rows[::2], rows[1::2]), strict=True):
        run[2 * layout.margin :][: own.size] = own.ravel()
    return runs


def _running_sums(runs: UInt8[Array, "2 run"], margin: int) -> UInt32[Array, "4 table"]:
    """For each word of bins, the sums before every pixel, ordered by row parity, column parity and place."""
    bins = runs.reshape(2, -1, 2)[:, margin:-margin].astype(jnp.uint32)
    words = jnp.where(bins >> 2 == jnp.arange(4, dtype=jnp.uint32)[:, None, None, None], 1 << 8 * (bins & 3), 0)
    even, odd = words[..., 0].astype(jnp.uint32), words[..., 1].astype(jnp.uint32)
    through_odd = lax.associative_scan(jnp.add, even + odd, axis=2)
    inside = jnp.stack([through_odd - even - odd, through_odd - odd], 2)
    after = jnp.broadcast_to(through_odd[:, :, None, -1:], (4, 2, 2, margin))
    return jnp.concatenate([jnp.zeros_like(after), inside, after], 3).reshape(4, -1)


def _disc(
    sums: UInt32[Array, "4 table"], radius: Array, half_pitch: Array, layout: Layout
) -> UInt32[Array, "4 centres"]:
    """Every disc's histogram, modulo overflow: a difference of running sums for each of its rows."""
    down = jnp.arange(2 * layout.reach + 1 + _ROWS_AT_ONCE, dtype=jnp.int32) - radius
    half_width = jnp.sqrt(jnp.maximum(radius**2 - down**2, 0) + 0.5).astype(jnp.int32)
    across = jnp.where(down <= radius, jnp.stack([half_width + 1, -half_width]), 0)
    down = jnp.minimum(down, radius)
    plane = 2 * (down & 1) + (across & 1)
    starts = plane * (sums.shape[1] // 4) + layout.margin + (down >> 1) * half_pitch + (across >> 1)

    def add_rows(group: Array, total: Array) -> Array:
        own = lax.dynamic_slice_in_dim(starts, group * _ROWS_AT_ONCE, _ROWS_AT_ONCE, 1).astype(jnp.uint32)
        for right, left in own.T:
            total += lax.dynamic_slice_in_dim(sums, right, layout.centres, 1)
            total -= lax.dynamic_slice_in_dim(sums, left, layout.centres, 1)
        return total

    return lax.fori_loop(0, 2 * radius // _ROWS_AT_ONCE + 1, add_rows, jnp.zeros((4, layout.centres), jnp.uint32))


def _bins(pairs: UInt32[Array, "8 centres"]) -> list[Array]:
    return [half.astype(jnp.int32) for pair in pairs for half in (pair & 0xFFFF, pair >> 16)]


def entropies_and_changes(
    runs: UInt8[Array, "2 run"], width: Array, layout: Layout
) -> tuple[Float[Array, "radii centres"], Float[Array, "radii centres"]]:
    """For radii from the innermost: entropy in bits, and the L1 change of the histogram since the radius before."""
    sums, half_pitch = _running_sums(runs, layout.margin), jnp.asarray(layout.half_pitch(width))

    def grow(state: tuple[Array, ...], radius: Array) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
        inner_disc, inner, inner_count = state
        disc = _disc(sums, radius, half_pitch, layout)
        ring = disc - inner_disc
        # From here on two bins share a word, with 16 bits each.
        pairs = lax.optimization_barrier(inner + jnp.concatenate([ring & 0x00FF00FF, ring >> 8 & 0x00FF00FF]))
        count = lax.optimization_barrier(jnp.maximum(sum(_bins(pairs)), 1))
        entropy = (n_log2_n(count) - sum(map(n_log2_n, _bins(pairs)))) / count
        moved = sum(
            abs(new * inner_count - old * count) for new, old in zip(_bins(pairs), _bins(inner), strict=True)
        )
        return (disc, pairs, count), (entropy, moved / (count * inner_count).astype(jnp.float32))

    nothing = jnp.zeros((8, layout.centres), jnp.uint32)
    start: tuple[Array, ...] = nothing[:4], nothing, jnp.ones(layout.centres, jnp.int32)
    return lax.scan(grow, start, jnp.arange(layout.innermost, layout.reach + 1, dtype=jnp.int32))[1]


def detect(
    runs: UInt8[Array, "2 run"], size: Int[Array, "2"], layout: Layout, count: int, spacing: float, inside: bool
) -> tuple[Int[Array, "count 2"], Int[Array, " count"], Bool[Array, " count"]]:
    """Centres as (column, row), radii, and which were found, most salient first. `size` is width and height.

    A region suppresses those centred within `spacing` times its radius. With `inside`, none crosses the edge.
    """
    row, column = (
        2 * a for a in jnp.divmod(jnp.arange(layout.centres, dtype=jnp.int32), layout.half_pitch(size[0]))
    )
    room = jnp.minimum(jnp.minimum(row, size[1] - 1 - row), jnp.minimum(column, size[0] - 1 - column))
    radii = range(layout.innermost, layout.reach + 1)
    entropy, change = (dict(zip(radii, x, strict=True)) for x in entropies_and_changes(runs, size[0], layout))
    saliency, radius = jnp.zeros(layout.centres), jnp.zeros(layout.centres, jnp.int32)
    for s in range(layout.smallest, layout.largest + 1):
        weight = sum(r * r / (2 * r - 1) * change[r] for r in (s - 1, s, s + 1)) / 3
        # The margin keeps rounding from making peaks out of level stretches.
        peak = jnp.where(entropy[s] > jnp.maximum(entropy[s - 1], entropy[s + 1]) + 1e-5, entropy[s] * weight, 0)
        peak = jnp.where(room >= inside * s, peak, 0)
        saliency, radius = jnp.maximum(saliency, peak), jnp.where(peak > saliency, s, radius)

    def take_best(left: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        best = first_largest(left)
        covered = (row - row[best]) ** 2 + (column - column[best]) ** 2 <= (spacing * radius[best]) ** 2
        return jnp.where(covered, 0, left), (best, left[best] > 0)

    _, (best, found) = lax.scan(take_best, saliency, length=count)
    return jnp.stack([column[best], row[best]], 1), radius[best], found
