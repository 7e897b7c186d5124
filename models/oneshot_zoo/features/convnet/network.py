"""A small convolutional network that maps a picture to a unit vector."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from oneshot_zoo.features.convnet.convolution import Maps, convolved, pooled

Moments = list[tuple[Array, Array]]
"""The mean and variance that each layer normalises by."""

# Kernel side, stride, channels as a multiple of the width, and whether pooling follows.
_PLAN = ((5, 2, 1.0, False), (3, 1, 1.5, True), (3, 1, 2.0, False), (3, 1, 3.0, True), (3, 1, 4.0, False))
SHRINKAGE = 8
EMBEDDING = 128


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Layer:
    weight: Float[Array, "side side inputs outputs"]
    gain: Float[Array, " outputs"]
    bias: Float[Array, " outputs"]
    stride: int = jax.tree.static()
    pools: bool = jax.tree.static()

    def convolve(self, x: Maps) -> Maps:
        x = convolved(x, self.weight, self.stride)
        return pooled(x) if self.pools else x


class Network(NamedTuple):
    layers: list[Layer]
    head: Float[Array, "flat embedding"]

    @staticmethod
    def untrained(side: int, channels: int, width: int, key: PRNGKeyArray) -> Network:
        keys = iter(jax.random.split(key, len(_PLAN) + 1))
        initial = jax.nn.initializers.lecun_uniform()
        layers = []
        for kernel_side, stride, multiple, pools in _PLAN:
            outputs = int(multiple * width)
            weight = initial(next(keys), (kernel_side, kernel_side, channels, outputs))
            layers.append(Layer(weight, jnp.ones(outputs), jnp.zeros(outputs), stride, pools))
            channels = outputs
        return Network(layers, initial(next(keys), ((side // SHRINKAGE) ** 2 * channels, EMBEDDING)))

    def __call__(
        self, x: Float[Array, "pictures side side channels"], moments: Moments | None = None
    ) -> tuple[Float[Array, "pictures embedding"], Moments]:
        """Without `moments`, layers normalise by the batch's own, and these are returned."""
        used: Moments = []

        def normalised(x: Array) -> Array:
            flat = x.reshape(-1, x.shape[-1])
            mean, variance = moments[len(used)] if moments else (flat.mean(0), flat.var(0))
            used.append((mean, variance))
            return (x - mean) * lax.rsqrt(variance + 1e-5)

        x = jnp.moveaxis(x, 0, 2)
        for layer in self.layers:
            x = jax.nn.relu(normalised(layer.convolve(x)) * layer.gain + layer.bias)
        x = normalised(jnp.moveaxis(x, 2, 0).reshape(x.shape[2], -1) @ self.head)
        return x * lax.rsqrt((x * x).sum(1, keepdims=True) + 1e-12), used


def as_named(tree: Any) -> dict[str, np.ndarray]:
    return {str(number): np.asarray(leaf) for number, leaf in enumerate(jax.tree.leaves(tree))}


def from_named(template: Any, named: dict[str, np.ndarray]) -> Any:
    return jax.tree.unflatten(jax.tree.structure(template), [named[str(n)] for n in range(len(named))])
