"""DINOv2's vision transformer, from weights in the Hugging Face layout."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8

from oneshot_jax.runtime.kernels import kernel

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class Affine(NamedTuple):
    weight: Any
    bias: Any


class Seen(NamedTuple):
    class_token: Float[Array, "pictures width"]
    patches: Any
    """Pictures x patches x width. Only the last block is sure to give them."""
    attention: Float[Array, "pictures patches"]
    """That the class token paid to each."""


def _linear(layer: Affine, x: Array) -> Array:
    # Weights stay as stored, outputs first, so that loading copies nothing.
    return jax.lax.dot_general(x, layer.weight, (((1,), (1,)), ((), ()))) + layer.bias


def _normalised(layer: Affine, x: Array, epsilon: float) -> Array:
    centred = x - x.mean(-1, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + epsilon) * layer.weight + layer.bias


class Block(eqx.Module):
    attention_norm: Affine
    query: Affine
    key: Affine
    value: Affine
    mix: Affine
    attention_scale: Any
    hidden_norm: Affine
    widen: Affine
    narrow: Affine
    hidden_scale: Any
    heads: int = eqx.field(static=True)
    epsilon: float = eqx.field(static=True)

    def __call__(self, tokens: Float[Array, "pictures tokens width"]) -> tuple[Array, Array]:
        """The new tokens, and the class token's attention to each."""
        pictures, count, width = tokens.shape
        x = tokens.reshape(-1, width)
        normal = _normalised(self.attention_norm, x, self.epsilon)
        query, key, value = (
            _linear(layer, normal).reshape(pictures, count, self.heads, -1).swapaxes(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        logits = (query * (width // self.heads) ** -0.5) @ key.swapaxes(2, 3)
        weights = jnp.exp(logits - logits.max(-1, keepdims=True))
        total = weights.sum(-1, keepdims=True)
        attended = ((weights @ value) / total).swapaxes(1, 2).reshape(-1, width)
        x += self.attention_scale * _linear(self.mix, attended)
        hidden = _linear(self.widen, _normalised(self.hidden_norm, x, self.epsilon))
        x += self.hidden_scale * _linear(self.narrow, hidden * (0.5 + 0.5 * jax.lax.erf(hidden * 0.5**0.5)))
        return x.reshape(tokens.shape), (weights[:, :, 0] / total[:, :, 0]).mean(1)


@kernel
def _embedded(embedding: Affine, class_token: Array, positions: Array, pixels: Array) -> Array:
    pictures, side = len(pixels), math.isqrt(len(positions))
    x = ((pixels / 255 - _MEAN) / _DEVIATION).reshape(pictures, side, pixels.shape[1] // side, side, -1)
    patches = _linear(embedding, x.swapaxes(2, 3).reshape(pictures * side * side, -1))
    patches = patches.reshape(pictures, side * side, -1) + positions
    return jnp.concatenate([jnp.tile(class_token, (pictures, 1, 1)), patches], 1)


@kernel
def _through(blocks: list[Block], norm: Affine, tokens: Array) -> tuple[Array, list[Seen]]:
    seen = []
    for block in blocks:
        tokens, attention = block(tokens)
        patches = _normalised(norm, tokens[:, 1:], block.epsilon) if block is blocks[-1] else None
        seen.append(Seen(_normalised(norm, tokens[:, 0], block.epsilon), patches, attention[:, 1:]))
    return tokens, seen


def _bicubic(new: int, old: int) -> Float[np.ndarray, "new old"]:
    """PyTorch's resampling matrix: its cubic has a = -0.75, where JAX's and Pillow's have -0.5."""
    source = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(source)[:, None] + np.arange(-1, 3)
    t = np.abs(taps - source[:, None])
    weights = np.where(t <= 1, (1.25 * t - 2.25) * t * t + 1, -0.75 * (((t - 5) * t + 8) * t - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1).astype(int)), weights)
    return matrix


class VisionTransformer(eqx.Module):
    patch_embedding: Affine
    class_token: Any
    positions: Any
    blocks: list[Block]
    norm: Affine

    def __init__(self, weights: Mapping[str, np.ndarray], config: Mapping[str, Any], size: int):
        def affine(name: str) -> Affine:
            return Affine(weights[f"{name}.weight"], weights[f"{name}.bias"])

        patch, width = config["patch_size"], config["hidden_size"]
        projection = affine("embeddings.patch_embeddings.projection")
        self.patch_embedding = Affine(projection.weight.transpose(0, 2, 3, 1).reshape(width, -1), projection.bias)
        positions = weights["embeddings.position_embeddings"][0]
        trained_side = round((len(positions) - 1) ** 0.5)
        resample = _bicubic(size // patch, trained_side)
        grid = positions[1:].reshape(trained_side, trained_side, width)
        self.positions = (resample @ np.tensordot(resample, grid, 1)).reshape(-1, width)
        self.class_token = weights["embeddings.cls_token"][0] + positions[:1]
        self.blocks = [
            Block(
                affine(f"{layer}.norm1"),
                affine(f"{layer}.attention.attention.query"),
                affine(f"{layer}.attention.attention.key"),
                affine(f"{layer}.attention.attention.value"),
                affine(f"{layer}.attention.output.dense"),
                weights[f"{layer}.layer_scale1.lambda1"],
                affine(f"{layer}.norm2"),
                affine(f"{layer}.mlp.fc1"),
                affine(f"{layer}.mlp.fc2"),
                weights[f"{layer}.layer_scale2.lambda1"],
                config["num_attention_heads"],
                config["layer_norm_eps"],
            )
            for layer in (f"encoder.layer.{number}" for number in range(config["num_hidden_layers"]))
        ]
        self.norm = affine("layernorm")

    def __call__(self, pixels: UInt8[np.ndarray, "pictures size size 3"]) -> list[Seen]:
        """After each block."""
        # A kernel for one block loads in a fraction of the time, and one for all runs a twentieth faster.
        step = 1 if len(pixels) == 1 else len(self.blocks)
        tokens, seen = _embedded(self.patch_embedding, self.class_token, self.positions, pixels), []
        for start in range(0, len(self.blocks), step):
            tokens, after = _through(self.blocks[start : start + step], self.norm, tokens)
            seen += after
        return seen
