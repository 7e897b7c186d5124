"""Binary matrices packed 32 to a word, lowest bit first."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int, UInt8, UInt32

WORD = 32
_UNROLLED = 64


def as_words(packed: UInt8[np.ndarray, "rows bytes"]) -> UInt32[np.ndarray, "rows words"]:
    return np.ascontiguousarray(np.pad(packed, ((0, 0), (0, -packed.shape[1] % 4)))).view("<u4")


def repack(words: UInt32[Array, "rows words"]) -> UInt32[Array, "row_words columns"]:
    """From packed along each row to packed along each column. Missing rows are zeros."""
    blocks = jnp.pad(words, ((0, -len(words) % WORD), (0, 0))).reshape(-1, WORD, words.shape[1])
    # Transpose each 32 x 32 block of bits by swapping ever smaller quarters.
    for half, mask in ((16, 0x0000FFFF), (8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555)):
        pairs = blocks.reshape(len(blocks), -1, 2, half, words.shape[1])
        upper, lower = pairs[:, :, 0], pairs[:, :, 1]
        swapped = ((upper >> half) ^ lower) & np.uint32(mask)
        blocks = jnp.stack([upper ^ (swapped << half), lower ^ swapped], 2).reshape(blocks.shape)
    return blocks.transpose(0, 2, 1).reshape(len(blocks), -1)


def count_ones(words: UInt32[Array, "words columns"]) -> Int[Array, " columns"]:
    """Each column's set bits. Written out as additions, XLA fuses it into one vectorised loop."""
    counts = lax.population_count(words).astype(jnp.int32)
    return sum(counts[1:], counts[0]) if len(words) <= _UNROLLED else counts.sum(0, dtype=jnp.int32)


def count_shared(words: UInt32[Array, "words columns"], column: UInt32[Array, " words"]) -> Array:
    """How many set bits each column shares with `column`."""
    if len(words) > _UNROLLED:
        return count_ones(words & column[:, None])
    counts = [lax.population_count(row & word) for row, word in zip(words, column, strict=True)]
    return sum(counts[1:], counts[0]).astype(jnp.int32)
