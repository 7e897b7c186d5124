"""A two-label classifier on binary features: CMIM picks them, and a perceptron weighs them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.signals import Bits
from oneshot_zoo.common import cmim, perceptron
from oneshot_zoo.common.bit_matrices import WORD, as_words, repack


class Problem(NamedTuple):
    """A two-label training set, with each side padded by zeros to a fixed length."""

    positive: UInt32[np.ndarray, "positives words"]
    negative: UInt32[np.ndarray, "negatives words"]
    label: Int[np.ndarray, " samples"]
    turn: Int[np.ndarray, " samples"]

    @classmethod
    def of(cls, positive: Bits, negative: Bits, room: tuple[int, int], rng: np.random.Generator) -> Problem:
        sides, labels = [], []
        for bits, least, label in ((positive, room[0], 1), (negative, room[1], -1)):
            padding = least + -least % WORD - len(bits.packed)
            sides.append(np.pad(as_words(bits.packed), ((0, padding), (0, 0))))
            labels.append(np.repeat([label, 0], [len(bits.packed), padding]))
        label_of = np.concatenate(labels).astype(np.int32)
        return cls(sides[0], sides[1], label_of, rng.permutation(len(label_of)).astype(np.int32))


def solve(problem: Problem, features: int, selected: int) -> tuple[Float[Array, " features"], Array, Array]:
    """Weights over all the features, the bias, and the responses to the samples."""
    positive, negative = (repack(jnp.asarray(side))[:, :features] for side in problem[:2])
    label = jnp.asarray(problem.label)
    sides = cmim.Side(positive, (label > 0).sum()), cmim.Side(negative, (label < 0).sum())
    picks, _ = cmim.select(*sides, min(selected, features))
    words = jnp.concatenate([positive, negative])[:, picks]
    weights, bias, responses = perceptron.train(words, label, jnp.asarray(problem.turn), 20 * len(label))
    return jnp.zeros(features).at[picks].set(weights), bias, responses


def require_bits(signals: Any) -> Bits:
    if not isinstance(signals, Bits):
        raise OneshotError(
            "CMIM needs binary features, such as 'edge-rectangles' or 'vectors' with binary = true. "
            "For others, chopping has the learners 'ridge' and 'logistic'."
        )
    return signals


def dense(signals: Any) -> Float[Array, "pictures features"]:
    """Inside a kernel, so that bits travel packed."""
    if isinstance(signals, Bits):
        return jnp.unpackbits(signals.packed, axis=1, bitorder="little").astype(jnp.float32)
    return jnp.asarray(signals, jnp.float32)
