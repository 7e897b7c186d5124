"""The chopping paper's classical learning (section 4.1): one predictor for the class, trained from scratch."""

import functools
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from oneshot_jax import trees
from oneshot_jax.evaluation.metrics import best_threshold
from oneshot_jax.model import Known, Model
from oneshot_jax.parallel import in_batches, kernel
from oneshot_jax.plugin import setting
from oneshot_jax.signals import Bits
from oneshot_zoo.chopping.cmim_perceptron import Problem, require_bits, solve
from oneshot_zoo.chopping.predictors import dense

train = kernel(solve)


class Linear(NamedTuple):
    weights: Float[np.ndarray, " features"]
    bias: Float[np.ndarray, ""]


@kernel
def _respond(linear: Linear, bits: Bits) -> Float[Array, " pictures"]:
    return dense(bits) @ linear.weights + linear.bias


def respond(linear: Linear, bits: Bits) -> Float[np.ndarray, " pictures"]:
    return in_batches(functools.partial(_respond, linear), bits, 256)


class Classical(Model):
    """A baseline: CMIM and a perceptron on the examples against known pictures. Its score is a margin."""

    knowledge_type: ClassVar[Any] = Bits
    posterior_type: ClassVar[Any] = Linear

    negatives: int = setting(2000, "Known pictures that stand for everything else.", ge=1)
    selected: int = setting(2000, "Features picked.", ge=1)

    def fit(self, known: Known) -> Bits:
        rows = np.random.default_rng(known.seed).permutation(len(known.classes))[: self.negatives]
        return trees.take(require_bits(known.signals), rows)

    def learn(self, knowledge: Bits, examples: Bits, seed: int) -> Linear:
        problem = Problem.of(
            examples, knowledge, (len(examples.packed), len(knowledge.packed)), np.random.default_rng(seed)
        )
        weights, bias, responses = trees.to_host(
            train(problem, features=8 * knowledge.packed.shape[1], selected=self.selected)
        )
        # The bias of least balanced error, midway across whatever gap there is.
        responses, positive = responses[problem.label != 0], problem.label[problem.label != 0] > 0
        low = best_threshold(responses, np.where(positive, 1 / positive.sum(), -1 / (~positive).sum()))
        low = max(low, responses.min())
        middle = (low + responses[responses > low].min(initial=responses.max())) / 2
        # Margins of different classes are comparable only in units of the negatives' distance.
        scale = max(abs(middle - responses[~positive].mean()), 1)
        return Linear((weights / scale).astype(np.float32), np.array((bias - middle) / scale, np.float32))

    def score(self, knowledge: Bits, posterior: Linear, queries: Bits) -> np.ndarray:
        return respond(posterior, queries)
