"""Exact feature selection by conditional mutual information (Fleuret, 2004).

A feature's score starts at I(Y; X) and falls to the least I(Y; X | Z) over the picked features Z.
Scores only fall, so weak candidates can be dropped as picking goes on: the result is exact if the last
pick beat the best one dropped. If it did not, the selection is made again with nothing dropped.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from oneshot_zoo.common.bit_matrices import count_ones, count_shared
from oneshot_zoo.common.entropy import first_largest, n_log2_n

# After this share of the picks, keep this share of the candidates beyond those still to be picked.
_STAGES = ((1 / 64, 0.56), (1 / 12, 0.30), (1 / 4, 0.14), (9 / 16, 0.07))
_WORTH_STAGING = 1_000_000
_OUT = -1.0


class Side(NamedTuple):
    """The samples of one label."""

    words: UInt32[Array, "sample_words features"]
    samples: Int[Array, ""]


class _Candidates(NamedTuple):
    positive: UInt32[Array, "positive_words candidates"]
    negative: UInt32[Array, "negative_words candidates"]
    positive_ones: Int[Array, " candidates"]
    negative_ones: Int[Array, " candidates"]
    feature: Int[Array, " candidates"]
    score: Float[Array, " candidates"]


def _label_entropy(positives: Array, negatives: Array) -> Array:
    """The bits needed to give the labels of a cell's samples."""
    return n_log2_n(positives + negatives) - (n_log2_n(positives) + n_log2_n(negatives))


def _entropy_given(ones: tuple[Array, Array], samples: tuple[Array, Array]) -> Array:
    """The same, after a feature with these counts of ones has cut the cell in two."""
    return _label_entropy(*ones) + _label_entropy(samples[0] - ones[0], samples[1] - ones[1])


def _pick(candidates: _Candidates, samples: tuple[Array, Array], count: int) -> tuple[Array, Array, Array]:
    """The next picks, the scores they leave, and the last pick's own score."""
    positive, negative, positive_ones, negative_ones, _, score = candidates

    def step(score: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        best = first_largest(score)
        inside = positive_ones[best], negative_ones[best]
        outside = samples[0] - inside[0], samples[1] - inside[1]
        both = count_shared(positive, positive[:, best]), count_shared(negative, negative[:, best])
        only = positive_ones - both[0], negative_ones - both[1]
        before = lax.optimization_barrier(_entropy_given(inside, samples))
        gain = before - (_entropy_given(both, inside) + _entropy_given(only, outside))
        lowered = jnp.minimum(score, jnp.where(gain > 0, gain, 0))
        return jnp.where(jnp.arange(len(score)) == best, _OUT, lowered), (best, score[best])

    score, (picks, picked_scores) = lax.scan(step, score, length=count)
    return candidates.feature[picks], score, picked_scores[-1]


def _keep_best(candidates: _Candidates, width: int) -> tuple[_Candidates, Array]:
    """At most `width` candidates, in their old order, and a bound on the scores of the others."""
    bits = lax.bitcast_convert_type(candidates.score, jnp.int32)

    def refine(bit: Array, bound: Array) -> Array:
        raised = bound | (1 << (30 - bit)).astype(jnp.int32)
        return jnp.where((bits >= raised).sum() > width, raised, bound)

    # Bisecting on the bits finds the cut many times faster than a sort.
    bound = lax.fori_loop(0, 31, refine, jnp.int32(0))
    (kept,) = jnp.nonzero(bits > bound, size=width)
    narrowed = jax.tree.map(lambda array: array[..., kept], candidates)
    score = jnp.where(jnp.arange(width) < (bits > bound).sum(), narrowed.score, _OUT)
    return narrowed._replace(score=score), lax.bitcast_convert_type(bound, jnp.float32)


def _staged(candidates: _Candidates, samples: tuple[Array, Array], count: int) -> tuple[Array, Bool[Array, ""]]:
    features, made, best_dropped = len(candidates.score), 0, jnp.float32(_OUT)
    picks: list[Array] = []
    for share_made, share_kept in _STAGES:
        if (now := int(share_made * count)) > made:
            picked, score, _ = _pick(candidates, samples, now - made)
            width = count - now + int(share_kept * (features - count))
            candidates, bound = _keep_best(candidates._replace(score=score), width)
            picks, made, best_dropped = [*picks, picked], now, jnp.maximum(best_dropped, bound)
    picked, _, last_score = _pick(candidates, samples, count - made)
    return jnp.concatenate([*picks, picked]), last_score > best_dropped


def select(positive: Side, negative: Side, count: int) -> tuple[Int[Array, " count"], Bool[Array, ""]]:
    """The picks in order, ties going to the lowest index, and whether pruning guessed right."""
    samples = positive.samples, negative.samples
    ones = count_ones(positive.words), count_ones(negative.words)
    gain = _label_entropy(*samples) - _entropy_given(ones, samples)
    feature = jnp.arange(len(gain), dtype=jnp.int32)
    candidates = _Candidates(positive.words, negative.words, *ones, feature, jnp.where(gain > 0, gain, 0))

    def unpruned() -> Array:
        return _pick(candidates, samples, count)[0]

    if count * len(gain) < _WORTH_STAGING:
        return unpruned(), jnp.bool_(True)
    picks, exact = _staged(candidates, samples, count)
    return lax.cond(exact, lambda: picks, unpruned), exact
