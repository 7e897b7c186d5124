"""The chopping paper's classical learning (section 4.1): one predictor for the class, trained from scratch."""

from typing import Any, ClassVar

import numpy as np

from oneshot_jax.evaluation.metrics import best_threshold
from oneshot_jax.model import Known, Model
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.signals import Bits
from oneshot_zoo.baselines.margins import Linear, respond, train
from oneshot_zoo.common.bit_classifier import Problem, require_bits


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
