"""The layers of a vision transformer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Tokens = Float[Array, "pictures tokens width"]


def _swiglu(x: Array) -> Array:
    gate, value = jnp.split(x, 2, -1)
    return jax.nn.silu(gate) * value


# By their names in a checkpoint's config.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: x * (0.5 + 0.5 * jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": jax.nn.gelu,
    "gelu_pytorch_tanh": jax.nn.gelu,
    "quick_gelu": lambda x: x * jax.nn.sigmoid(1.702 * x),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "swish": jax.nn.silu,
    "swiglu": _swiglu,
}


def _product(x: Array, weight: Array, summed_in: Any) -> Array:
    rows = x.reshape(-1, x.shape[-1]).astype(weight.dtype)
    product = jax.lax.dot_general(rows, weight, (((1,), (1,)), ((), ())), preferred_element_type=summed_in)
    return product.reshape(*x.shape[:-1], -1)


def _in_int8(x: Array) -> tuple[Array, Array]:
    """And what one unit stands for. Each row has its own, so no picture affects another."""
    step = jnp.maximum(jnp.abs(x).max(-1, keepdims=True), 1e-20) / 127
    return jnp.rint(x * (1 / step)).astype(jnp.int8), step


class Linear(NamedTuple):
    weight: Any
    """Outputs x inputs, as stored, so that loading copies nothing."""
    bias: Any

    def __call__(self, x: Array) -> Array:
        return _product(x, self.weight, x.dtype) + self.bias

    def rounded(self, dtype: str) -> Linear | Int8Linear:
        if dtype == "int8":
            return Int8Linear(*_in_int8(self.weight), self.bias)
        return Linear(self.weight.astype(dtype), self.bias)


class Int8Linear(NamedTuple):
    weight: Any
    step: Any
    bias: Any

    def __call__(self, x: Array) -> Array:
        units, step = _in_int8(x)
        return _product(units, self.weight, jnp.int32) * step * self.step[:, 0] + self.bias


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LayerNorm:
    weight: Any
    bias: Any
    epsilon: float = jax.tree.static()

    def __call__(self, x: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        return (
            centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + self.epsilon) * self.weight + self.bias
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Attention:
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    heads: int = jax.tree.static()

    def __call__(self, asking: Tokens, tokens: Tokens) -> tuple[Tokens, Float[Array, "pictures tokens"]]:
        """What each of `asking` gathers from `tokens`, and the attention that the first pays to each."""
        query, key, value = (
            layer(x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)
            for layer, x in ((self.query, asking), (self.key, tokens), (self.value, tokens))
        )
        logits = (query * query.shape[-1] ** -0.5) @ key.swapaxes(2, 3)
        weights = jnp.exp(logits - logits.max(-1, keepdims=True))
        total = weights.sum(-1, keepdims=True)
        gathered = ((weights @ value) / total).swapaxes(1, 2).reshape(asking.shape)
        return self.output(gathered), (weights[:, :, 0] / total[:, :, 0]).mean(1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FeedForward:
    norm: LayerNorm
    widen: Linear
    narrow: Linear
    activation: str = jax.tree.static()

    def __call__(self, tokens: Tokens) -> Tokens:
        return self.narrow(ACTIVATIONS[self.activation](self.widen(self.norm(tokens))))


class Block(NamedTuple):
    norm: LayerNorm
    attention: Attention
    attention_scale: Any
    feed_forward: FeedForward
    feed_forward_scale: Any

    def __call__(self, tokens: Tokens, wanted: int | None = None) -> tuple[Tokens, Float[Array, "pictures tokens"]]:
        """The first `wanted` new tokens, and the attention that the first paid to each old one."""
        normal = self.norm(tokens)
        gathered, attention = self.attention(normal[:, :wanted], normal)
        tokens = tokens[:, :wanted] + self.attention_scale * gathered
        return tokens + self.feed_forward_scale * self.feed_forward(tokens), attention


class AttentionPool(NamedTuple):
    """In place of a class token, one learned query gathers from the finished patches."""

    probe: Any
    attention: Attention
    feed_forward: FeedForward

    def __call__(self, patches: Tokens) -> tuple[Float[Array, "pictures width"], Float[Array, "pictures patches"]]:
        gathered, attention = self.attention(jnp.tile(self.probe, (len(patches), 1, 1)), patches)
        return (gathered + self.feed_forward(gathered))[:, 0], attention
