"""The paper's learner: CMIM picks features, and a perceptron weighs them (section 3.1)."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from oneshot_jax.model import Known
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import sharded
from oneshot_jax.runtime.streams import Stream
from oneshot_zoo.chopping.predictors import Gaussians, Learner, Predictors, Trainer
from oneshot_zoo.common.bit_classifier import Problem, require_bits, solve


@cached_on_disk
@sharded
def _train(_: None, problems: Problem, *, features: int, selected: int) -> Predictors:
    def one(problem: Problem) -> Predictors:
        weights, bias, responses = solve(problem, features, selected)
        return Predictors._make([weights, bias, Gaussians.of(responses, jnp.asarray(problem.label))])

    return jax.lax.map(one, problems)


class CmimPerceptron(Learner):
    """Exact CMIM feature selection, then a perceptron. Needs binary features."""

    selected: int = setting(2000, "Features picked for each split.", ge=1)
    pictures: int = setting(1000, "Training pictures drawn for each split, half of each label.", ge=2)

    def trainer(self, known: Known) -> Trainer:
        bits = require_bits(known.signals)
        room = min(self.pictures // 2, len(known.classes))

        def problem(split: np.ndarray, number: int) -> Problem:
            rng = Stream.SPLIT_PICTURES.rng(known.seed, number)
            sides = (np.concatenate(list(itertools.compress(known.rows, split == side))) for side in (1, -1))
            positive, negative = (
                trees.take(bits, rng.choice(rows, min(room, len(rows)), replace=False)) for rows in sides
            )
            return Problem.of(positive, negative, (room, room), rng)

        def train(splits: np.ndarray, numbers: np.ndarray) -> Predictors:
            problems = trees.stack(list(map(problem, splits, numbers, strict=True)))
            return _train(None, problems, features=8 * bits.packed.shape[1], selected=self.selected)

        return train
