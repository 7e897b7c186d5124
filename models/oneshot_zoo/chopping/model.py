"""Fleuret and Blanchard, Pattern Recognition from One Example by Chopping (2005)."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.fitting.calibration import sigmoid
from oneshot_jax.model import Known, Model, Plots
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import limits, trees
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.cache import Checkpoint
from oneshot_jax.runtime.devices import devices, job_map, resident, share_map
from oneshot_jax.runtime.errors import note
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import kernel
from oneshot_jax.runtime.progress import track
from oneshot_jax.signals import as_vectors
from oneshot_zoo.chopping.predictors import Gaussians, Learner, Predictors, Trainer
from oneshot_zoo.chopping.scoring import of_many_classes, of_one_class
from oneshot_zoo.chopping.splits import draw_splits
from oneshot_zoo.common.bit_classifier import dense
from oneshot_zoo.priors.coin_flips import ChoppingPrior
lazy from oneshot_zoo.chopping import graph, plots

_FEWEST_CLASSES = 8
_CLASSES_AT_ONCE = 128
_SMART_SAMPLE = 40  # Pictures of each class on which its error is measured.


@cached_on_disk
@kernel
def _respond(weights: Array, bias: Array, signals: Any) -> Float[Array, "pictures splits"]:
    return jax.lax.dot_general(dense(signals), weights, (((1,), (1,)), ((), ()))) + bias


def responses(predictors: Predictors, signals: Any) -> Float[np.ndarray, "pictures splits"]:
    return in_batches(functools.partial(_respond, resident(predictors.weights), predictors.bias), signals, 512)


@cached_on_disk
@kernel
def _evidence(gaussians: Gaussians, responses: Float[Array, "pictures splits"]) -> Array:
    return gaussians.logits(responses)


class Chopping(Model):
    """Many random two-way splits of the known classes; pictures of one thing fall on the same sides."""

    knowledge_type: ClassVar[Any] = Predictors
    posterior_type: ClassVar[Any] = np.ndarray

    splits: int = setting(1024, "M. Fewer if the known classes have fewer distinct splits.", ge=1, le=10**6)
    classes_per_split: int | None = setting(None, "Known classes drawn for each split. All, if unset.", ge=2)
    smart: int = setting(0, "Train each split again without this many of its hardest classes.", ge=0)
    learner: Learner = setting({"kind": "ridge"}, "")
    prior: ChoppingPrior = setting({"kind": "coin-flips"}, "")
    batch: int = setting(8, "Splits at a time on each device (ridge takes 256). Never changes the model.", ge=1)

    def labels(self, classes: int, seed: int) -> np.ndarray:
        return draw_splits(classes, self.classes_per_split or classes, self.splits, seed)

    def settled(self, known: Known) -> Chopping:
        if len(known.rows) < _FEWEST_CLASSES:
            note(f"{len(known.rows)} known classes give chopping few splits. Try --set model.kind=gaussian.")
        return self.replace(learner=self.learner.settled(known))

    def fit(self, known: Known) -> Predictors:
        width = as_vectors(trees.take(known.signals, slice(1))).shape[1]
        limits.MEMORY.check(8 * self.splits * width, "The split predictors", "Lower model.splits.")
        labels = self.labels(len(known.rows), known.seed)
        settings = self.replace(batch=1).fingerprint()
        checkpoint = Checkpoint(trees.digest(settings, str(known.seed), known.signals, known.classes))
        done = [start] if (start := checkpoint.resume(Predictors) or known.previous) else []
        first, size = sum(map(trees.length, done)), self.learner.batch or self.batch * devices()
        trainer, starts = self.learner.trainer(known), range(first - first % size, len(labels), size)

        def train(start: int) -> Predictors:
            numbers = np.minimum(np.arange(start, start + size), len(labels) - 1)
            predictors = self._train(trainer, known, labels[numbers], numbers)
            return trees.take(predictors, slice(max(first - start, 0), len(labels) - start))

        trained = (job_map if self.learner.batch else share_map)(train, starts)
        for predictors in track(trained, "Training splits", len(starts)):
            done.append(predictors)
            if checkpoint.is_due():
                checkpoint.save(trees.concatenate(done))
        checkpoint.clear()
        return trees.concatenate(done)

    def _train(self, trainer: Trainer, known: Known, labels: np.ndarray, numbers: np.ndarray) -> Predictors:
        predictors = trainer(labels, numbers)
        if not self.smart:
            return predictors
        # Section 4.2. A perceptron fits its own training pictures, so errors are measured on a fresh draw.
        sample = np.concatenate([rows[:: -(-len(rows) // _SMART_SAMPLE)] for rows in known.rows])
        classes, easier = known.classes[sample], labels.copy()
        for split, response in zip(easier, responses(predictors, trees.take(known.signals, sample)).T, strict=True):
            error = np.bincount(classes, response * split[classes] <= 0) / np.bincount(classes)
            hardest = [number for number in np.argsort(-error, kind="stable") if split[number]]
            for number in hardest[: min(self.smart, len(hardest) // 2)]:
                if (split == split[number]).sum() > 1:
                    split[number] = 0
        return trainer(easier, numbers)

    def encode(self, knowledge: Predictors, signals: Any) -> Float[np.ndarray, "pictures splits"]:
        return responses(knowledge, signals)

    def learn(self, knowledge: Predictors, examples: np.ndarray, seed: int) -> Float[np.ndarray, " splits"]:
        """The examples' evidence on each split's label, as a log likelihood ratio."""
        return in_batches(functools.partial(_evidence, knowledge.gaussians), examples, 8).sum(0)

    def _prior_logit(self) -> Float[np.ndarray, ""]:
        return np.array(np.log(self.prior.probability_of_label() / (1 - self.prior.probability_of_label())))

    def score(self, knowledge: Predictors, posterior: np.ndarray, queries: np.ndarray) -> np.ndarray:
        score = functools.partial(of_one_class, knowledge.gaussians, self._prior_logit(), posterior)
        return in_batches(score, queries, 256)

    def score_many(
        self, knowledge: Predictors, posteriors: Sequence[np.ndarray], queries: np.ndarray
    ) -> np.ndarray:
        if len(posteriors) < _CLASSES_AT_ONCE // 8:
            each = job_map if len(queries) > 8 else map  # For a few pictures, threads cost more than they save.
            return np.stack(list(each(lambda one: self.score(knowledge, one, queries), posteriors)), 1)
        evidence = trees.padded(np.stack(posteriors), len(posteriors) + -len(posteriors) % _CLASSES_AT_ONCE)
        prior_logit = self._prior_logit()

        def of_all_classes(responses: np.ndarray) -> np.ndarray:
            score = functools.partial(of_many_classes, knowledge.gaussians, prior_logit, responses)
            return in_batches(score, evidence, _CLASSES_AT_ONCE)[: len(posteriors)].T

        return in_batches(of_all_classes, queries, 256)

    def prior_same(self) -> float:
        return self.prior.probability_of_same()

    def evidence_terms(self, knowledge: Predictors) -> int:
        return trees.length(knowledge)

    def extends(self, earlier: Model) -> bool:
        return (
            isinstance(earlier, Chopping)
            and earlier.splits < self.splits
            and earlier.replace(splits=self.splits, batch=self.batch) == self
        )

    def declare(self, knowledge: Predictors, examples: np.ndarray | None, query: np.ndarray | None = None) -> None:
        graph.program(self.prior, knowledge.gaussians, examples, query)

    def draw(self, knowledge: Predictors, posterior: np.ndarray, count: int, seed: int) -> dict[str, np.ndarray]:
        uniform = np.random.default_rng(seed).random((count, len(posterior)))
        return {"label": (uniform < sigmoid(posterior + self._prior_logit())).astype(float)}

    def sketch(self, width: int) -> tuple[Predictors, np.ndarray]:
        unknown = np.full((self.splits, 2), np.nan)
        return Predictors(unknown, unknown[:, 0], Gaussians(unknown, unknown)), unknown[None, :, 0]

    def evaluation_plots(self, exhibit: Any) -> Plots:
        return plots.for_evaluation(exhibit)
