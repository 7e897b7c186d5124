"""Running a vision transformer."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from oneshot_jax.runtime import processor
from oneshot_jax.runtime.devices import resident
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel
from oneshot_zoo.features.vit.layers import AttentionPool, Block, LayerNorm, Linear, Tokens

Pixels = UInt8[Any, "pictures size size 3"]


class Stem(NamedTuple):
    """From pixels to the first tokens."""

    pixel_mean: Any
    pixel_deviation: Any
    projection: Linear
    positions: Float[Any, "patches width"]
    leading: Float[Any, "tokens width"]
    """The class token and any registers, which come before the patches."""

    def __call__(self, pixels: Pixels) -> Tokens:
        pictures, side = len(pixels), math.isqrt(len(self.positions))
        x = (pixels / 255 - self.pixel_mean) / self.pixel_deviation
        x = x.reshape(pictures, side, pixels.shape[1] // side, side, -1).swapaxes(2, 3)
        patches = self.projection(x.reshape(pictures, side * side, -1)) + self.positions
        return jnp.concatenate([jnp.tile(self.leading, (pictures, 1, 1)), patches], 1)


class Output(NamedTuple):
    summary: Float[Array, "pictures width"]
    """The class token, or what the network pools in its place."""
    middle: Float[Array, "pictures width"]
    """The class token after the middle block."""
    patches: Float[Array, "pictures patches width"] | None
    attention: Float[Array, "pictures patches"]
    """That the summary paid to each patch."""


class Ending(NamedTuple):
    """The last block, and what reads the output from it."""

    block: Block
    norm: LayerNorm
    pool: AttentionPool | None

    def __call__(self, tokens: Tokens, halfway: Tokens | None, *, leading: int, with_patches: bool) -> Output:
        tokens, attention = self.block(tokens, None if with_patches or self.pool else 1)
        tokens = self.norm(tokens)
        summary, attention = self.pool(tokens) if self.pool else (tokens[:, 0], attention[:, leading:])
        middle = summary if halfway is None else self.norm(halfway[:, 0])
        return Output(summary, middle, tokens[:, leading:] if with_patches else None, attention)


@kernel
def _applied(part: Any, *inputs: Any, **static: Any) -> Any:
    """The blocks share one kernel, which compiles and loads in a fraction of the time of one for all."""
    return part(*inputs, **static)


_applied_on_cpu = cached_on_disk(_applied)


@cached_on_disk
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
        return self._replace(blocks=resident([_rounded(block, dtype=dtype) for block in self.blocks]))

    def __call__(self, pixels: Pixels, with_patches: bool) -> Output:
        """Without patches, the last block works on the class token alone."""
        apply = _applied_on_cpu if jax.default_backend() == "cpu" else _applied  # Tokens stay on a GPU.
        tokens, halfway = apply(self.stem, pixels), None
        for number, block in enumerate(self.blocks[:-1]):
            tokens, _ = apply(block, tokens)
            if number == len(self.blocks) // 2:
                halfway = tokens
        ending = Ending(self.blocks[-1], self.norm, self.pool)
        return apply(ending, tokens, halfway, leading=len(self.stem.leading), with_patches=with_patches)
