"""Rosenblatt's perceptron on binary features read as -1 and +1."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from oneshot_zoo.common.bit_matrices import WORD, count_ones, count_shared, repack


def train(
    words: UInt32[Array, "sample_words features"],
    label: Int[Array, " samples"],
    turn: Int[Array, " samples"],
    max_updates: int,
) -> tuple[Float[Array, " features"], Float[Array, ""], Float[Array, " samples"]]:
    """Weights and bias for features of 0 and 1, and the responses to the samples.

    Labels are -1, +1, or 0 for padding; `turn` is each sample's place in an epoch. This is the sequential
    algorithm in its dual form: it keeps all responses current and jumps from one mistake to the next.
    """
    samples, features = len(label), words.shape[1]
    by_sample = repack(words.T)
    ones = count_ones(by_sample)
    sample_at = jnp.argsort(turn)

    def wait_for_mistake(response: Array, now: Array) -> Array:
        wait = jnp.where(turn >= now, turn - now, turn - now + samples)
        return jnp.where((label * response <= 0) & (label != 0), wait, samples).min()

    def update(state: tuple[Array, ...]) -> tuple[Array, ...]:
        response, pull, now, wait, updates = state
        now = (now + wait) % samples
        sample = sample_at[now]
        differing = ones + ones[sample] - 2 * count_shared(by_sample, by_sample[:, sample])
        response += label[sample] * (features + 1 - 2 * differing)
        now = (now + 1) % samples
        return response, pull.at[sample].add(label[sample]), now, wait_for_mistake(response, now), updates + 1

    zeros, zero = jnp.zeros(samples, jnp.int32), jnp.int32(0)
    start: tuple[Array, ...] = zeros, zeros, zero, wait_for_mistake(zeros, zero), zero
    response, pull, *_ = lax.while_loop(lambda s: (s[3] < samples) & (s[4] < max_updates), update, start)
    bits = (words[:, None] >> jnp.arange(WORD, dtype=jnp.uint32)[:, None]) & 1
    weights = 2 * (pull.astype(jnp.float32) @ bits.reshape(samples, features).astype(jnp.float32)) - pull.sum()
    return 2 * weights, pull.sum() - weights.sum(), response.astype(jnp.float32)
