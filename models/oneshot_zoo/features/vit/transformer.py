"""Running a vision transformer."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from oneshot_jax.runtime import processor, trees
from oneshot_jax.runtime.devices import resident
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.features.vit.layers import AttentionPool, Block, LayerNorm, Linear, Tokens


class Stem(NamedTuple):
    """From pixels to the first tokens."""

    pixel_mean: Any
    pixel_deviation: Any
    projection: Linear
    positions: Float[Any, "patches width"]
    leading: Float[Any, "tokens width"]
    """The class token and any registers, which come before the patches."""


class Output(NamedTuple):
    summary: Float[Array, "pictures width"]
    """The class token, or what the network pools in its place."""
    middle: Float[Array, "pictures width"]
    """The class token after the middle block."""
    patches: Float[Array, "pictures patches width"] | None
    attention: Float[Array, "pictures patches"]
    """That the summary paid to each patch."""


@kernel
def _embedded(stem: Stem, pixels: Array) -> Tokens:
    pictures, side = len(pixels), math.isqrt(len(stem.positions))
    x = (pixels / 255 - stem.pixel_mean) / stem.pixel_deviation
    x = x.reshape(pictures, side, pixels.shape[1] // side, side, -1).swapaxes(2, 3)
    patches = stem.projection(x.reshape(pictures, side * side, -1)) + stem.positions
    return jnp.concatenate([jnp.tile(stem.leading, (pictures, 1, 1)), patches], 1)


@kernel
def _through(blocks: list[Block], tokens: Tokens) -> Tokens:
    for block in blocks:
        tokens, _ = block(tokens, None)
    return tokens


@kernel
def _finished(
    last: Block,
    norm: LayerNorm,
    pool: AttentionPool | None,
    tokens: Tokens,
    halfway: Tokens | None,
    *,
    leading: int,
    with_patches: bool,
) -> Output:
    tokens, attention = last(tokens, None if with_patches or pool else 1)
    tokens = norm(tokens)
    summary, attention = pool(tokens) if pool else (tokens[:, 0], attention[:, leading:])
    middle = summary if halfway is None else norm(halfway[:, 0])
    return Output(summary, middle, tokens[:, leading:] if with_patches else None, attention)


@kernel
def _rounded(block: Block, *, dtype: str) -> Block:
    def is_linear(part: Any) -> bool:
        return isinstance(part, Linear)

    return jax.tree.map(lambda part: part.rounded(dtype) if is_linear(part) else part, block, is_leaf=is_linear)


class VisionTransformer(NamedTuple):
    stem: Stem
    blocks: list[Block]
    norm: LayerNorm
    pool: AttentionPool | None

    def with_arithmetic(self, dtype: str) -> VisionTransformer:
        """For the products with the blocks' weights, which are nearly all of the work."""
        if dtype == "float32" or (dtype == "bfloat16" and not processor.has_bfloat16()):
            return self
        return self._replace(
            blocks=resident(trees.to_host([_rounded(block, dtype=dtype) for block in self.blocks]))
        )

    def __call__(self, pixels: UInt8[np.ndarray, "pictures size size 3"], with_patches: bool) -> Output:
        """Without patches, the last block works on the class token alone."""
        tokens, halfway = _embedded(self.stem, pixels), None
        for number, block in enumerate(self.blocks[:-1]):
            tokens = _through([block], tokens)
            if number == len(self.blocks) // 2:
                halfway = tokens
        static = {"leading": len(self.stem.leading), "with_patches": with_patches}
        return _finished(self.blocks[-1], self.norm, self.pool, tokens, halfway, **static)
