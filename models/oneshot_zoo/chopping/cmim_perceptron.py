"""The paper's learner: CMIM picks features, and a perceptron weighs them (section 3.1)."""

import itertools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

from oneshot_jax import trees
from oneshot_jax.errors import OneshotError
from oneshot_jax.executables import kept
from oneshot_jax.model import Known
from oneshot_jax.parallel import sharded
from oneshot_jax.plugin import setting
from oneshot_jax.signals import Bits
from oneshot_zoo.chopping import cmim, perceptron
from oneshot_zoo.chopping.bit_matrices import WORD, as_words, repack
from oneshot_zoo.chopping.predictors import Gaussians, Learner, Predictors, Trainer


class Problem(NamedTuple):
    """A two-label training set, with each side padded by zeros to a fixed length."""

    positive: UInt32[np.ndarray, "positives words"]
    negative: UInt32[np.ndarray, "negatives words"]
    label: Int[np.ndarray, " samples"]
    turn: Int[np.ndarray, " samples"]

    @classmethod
    def of(cls, positive: Bits, negative: Bits, room: tuple[int, int], rng: np.random.Generator) -> "Problem":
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


@kept
@sharded
def _train(_: None, problems: Problem, *, features: int, selected: int) -> Predictors:
    def one(problem: Problem) -> Predictors:
        weights, bias, responses = solve(problem, features, selected)
        return Predictors._make([weights, bias, Gaussians.of(responses, jnp.asarray(problem.label))])

    return jax.lax.map(one, problems)


def require_bits(signals: Any) -> Bits:
    if not isinstance(signals, Bits):
        raise OneshotError(
            "CMIM needs binary features, such as 'edge-rectangles' or 'vectors' with binary = true. "
            "For others, chopping has the learners 'ridge' and 'logistic'."
        )
    return signals


class CmimPerceptron(Learner):
    """Exact CMIM feature selection, then a perceptron. Needs binary features."""

    selected: int = setting(2000, "Features picked for each split.", ge=1)
    pictures: int = setting(1000, "Training pictures drawn for each split, half of each label.", ge=2)

    def trainer(self, known: Known) -> Trainer:
        bits = require_bits(known.signals)
        room = min(self.pictures // 2, len(known.classes))

        def problem(split: np.ndarray, number: int) -> Problem:
            rng = np.random.default_rng([known.seed, 5, number])
            sides = (np.concatenate(list(itertools.compress(known.rows, split == side))) for side in (1, -1))
            positive, negative = (
                trees.take(bits, rng.choice(rows, min(room, len(rows)), replace=False)) for rows in sides
            )
            return Problem.of(positive, negative, (room, room), rng)

        def train(splits: np.ndarray, numbers: np.ndarray) -> Predictors:
            problems = trees.stack(list(map(problem, splits, numbers)))
            return _train(None, problems, features=8 * bits.packed.shape[1], selected=self.selected)

        return train
