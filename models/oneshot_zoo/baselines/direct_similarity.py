"""The chopping paper's baseline predictor (section 4.2): "same or different" learned on pairs."""

from typing import Any, ClassVar

import numpy as np

from oneshot_jax.model import Known, Model
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.signals import Bits
from oneshot_zoo.baselines.margins import Linear, respond, train
from oneshot_zoo.common.bit_classifier import Problem, require_bits


def pair_features(first: Bits, second: Bits) -> Bits:
    """Each feature's conjunction, disjunction and equality."""
    a, b = first.packed, second.packed
    return Bits(np.concatenate([a & b, a | b, ~(a ^ b)], -1))


class DirectSimilarity(Model):
    """A baseline: CMIM and a perceptron on features of pairs. Its score is the mean margin over the examples."""

    knowledge_type: ClassVar[Any] = Linear
    posterior_type: ClassVar[Any] = Bits

    pairs: int = setting(2000, "Training pairs, half of them of one class.", ge=2)
    selected: int = setting(8192, "Pair features picked.", ge=1)

    def fit(self, known: Known) -> Linear:
        bits, rng, half, classes = (
            require_bits(known.signals),
            np.random.default_rng(known.seed),
            self.pairs // 2,
            len(known.rows),
        )
        same = np.array([rng.choice(known.rows[c], 2, replace=False) for c in rng.integers(classes, size=half)])
        different = np.array(
            [[rng.choice(known.rows[c]) for c in rng.choice(classes, 2, replace=False)] for _ in range(half)]
        )
        positive, negative = (
            pair_features(*(trees.take(bits, side) for side in rows.T)) for rows in (same, different)
        )
        problem = Problem.of(positive, negative, (half, half), rng)
        return Linear(*train(problem, features=8 * positive.packed.shape[1], selected=self.selected)[:2])

    def learn(self, knowledge: Linear, examples: Bits, seed: int) -> Bits:
        return examples

    def score(self, knowledge: Linear, posterior: Bits, queries: Bits) -> np.ndarray:
        return np.mean(
            [respond(knowledge, pair_features(Bits(example), queries)) for example in posterior.packed], 0
        )
