"""The linear predictor that both baselines train."""

import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.signals import Bits
from oneshot_zoo.common.bit_classifier import dense, solve

train = kernel(solve)


class Linear(NamedTuple):
    weights: Float[np.ndarray, " features"]
    bias: Float[np.ndarray, ""]


@kernel
def _respond(linear: Linear, bits: Bits) -> Float[Array, " pictures"]:
    return dense(bits) @ linear.weights + linear.bias


def respond(linear: Linear, bits: Bits) -> Float[np.ndarray, " pictures"]:
    return in_batches(functools.partial(_respond, linear), bits, 256)
