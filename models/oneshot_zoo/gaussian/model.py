"""A class as a Gaussian over embeddings, with a Normal-Wishart prior learned from the known classes."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy import numpyro
lazy from numpyro import distributions

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import CERTAIN, NormalWishart, Statistics
from oneshot_jax.inference import modes
from oneshot_jax.inference.conjugate import evenly
from oneshot_jax.inference.exact import Exact
from oneshot_jax.inference.method import DRAWS, Budget, Fit, Inference, LogEvidence, Modes
from oneshot_jax.model import Known, Prior
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing import validation
from oneshot_jax.preprocessing.whitened import WhitenedModel, whitened
from oneshot_jax.preprocessing.whitening import Whitening
from oneshot_jax.programs.conjugate import ConjugateModel
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import bucket, in_batches
from oneshot_jax.runtime.devices import job_map
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_jax.signals import as_vectors
from oneshot_zoo.gaussian import scoring
from oneshot_zoo.gaussian.looks import LooksProblem
from oneshot_zoo.priors.blocks import BlockContext, GaussianPrior, Moments, checked

_DOUBT = 16  # Fewer background pictures than this say little about their mean.


class Knowledge(NamedTuple):
    whitening: Whitening
    prior: NormalWishart
    """One block of one dimension for each axis of the whitened space."""


@float64
@kernel
def _update(prior: NormalWishart, examples: Float[Array, "examples axes"], weights: Array) -> NormalWishart:
    return prior.update(
        Statistics.of(examples.T[..., None].astype(float), jnp.broadcast_to(weights, examples.T.shape))
    )


class _Update(Exact):
    """An example has nothing to choose, so there is one term."""

    title: ClassVar[str] = "the conjugate update"


class Gaussian(ConjugateModel, WhitenedModel):
    """Each class is a Gaussian in the space where known classes are round. Fast, and best on embeddings."""

    knowledge_type: ClassVar[Any] = Knowledge
    posterior_type: ClassVar[Any] = NormalWishart
    named_priors: ClassVar[tuple[type[Prior], ...]] = (GaussianPrior,)
    usual_judge: ClassVar[str] = "nuts"

    within: float | None = setting(
        None, "Share of the variance that is within classes. Measured if unset.", gt=0, lt=1
    )
    freedom: float = setting(100.0, "Examples that its own prior on a class's variances is worth.", gt=2)
    background_pull: float = setting(0.0, "How far the origin moves to the background's mean.", ge=0, le=1)

    def settled(self, known: Known) -> Gaussian:
        model, whitening = self.with_whitening(known)
        return model.replace(within=self.within or _Axes(whitening, known).within)

    def fit(self, known: Known) -> Knowledge:
        whitening = self.with_whitening(known)[1]
        axes = _Axes(whitening, known)
        context, within = (
            BlockContext("class", Moments(np.zeros(1), axes.total * np.eye(1)), axes.models),
            self.within or axes.within,
        )
        if isinstance(self.prior, GaussianPrior):
            block = self.prior.block(context)
        else:
            block = context.moments.prior(within / (1 - within), self.freedom - 1, within)
        if self.background_pull and known.background is not known.signals:
            offsets = as_vectors(known.background) - whitening.centre
            pull = self.background_pull * offsets.sum(0) / (len(offsets) + _DOUBT)
            whitening = whitening._replace(centre=whitening.centre + pull)
        return Knowledge(whitening, checked(block, self.prior, context, whitening.basis.shape[1:]))

    def encode(self, knowledge: Knowledge, signals: Any) -> Float[np.ndarray, "pictures axes"]:
        return whitened(knowledge.whitening, signals)

    def declare_looks(self, block: NormalWishart) -> tuple[Array, Array]:
        """The means and deviations of the axes."""
        block = jax.tree.map(jnp.asarray, block)
        mean, precision = (
            self.prior.declare("class", block) if isinstance(self.prior, GaussianPrior) else block.declare("class")
        )
        return mean[..., 0], precision[..., 0, 0] ** -0.5

    def declare(self, knowledge: Knowledge, examples: np.ndarray | None) -> None:
        normal = distributions.Normal(*self.declare_looks(knowledge.prior))
        with numpyro.plate("examples", 1 if examples is None else len(examples)):
            numpyro.sample("embedding", normal.to_event(1), obs=examples)

    def axes(self) -> dict[str, tuple[str, ...]]:
        return {
            "class_mean": ("axis", "one"),
            "class_precision": ("axis", "one", "one_2"),
            "embedding": ("examples", "axis"),
        }

    def problem(self, knowledge: Knowledge, examples: np.ndarray) -> LooksProblem:
        prior = {"class": knowledge.prior, "mixing": Dirichlet(np.ones(1))}
        return LooksProblem(prior, examples.astype(float), np.int64(len(examples)))

    def from_modes(self, found: Modes[Any]) -> Any:
        """An example has nothing to choose, so every mode is the same."""
        return trees.take(found.each["class"], 0)

    def as_modes(self, posterior: Any) -> Modes[Any]:
        return evenly(trees.take({"class": posterior, "mixing": Dirichlet(np.ones(1))}, None))

    def learn(self, knowledge: Knowledge, examples: np.ndarray, seed: int) -> NormalWishart:
        if not getattr(self.inference, "is_bayesian", True):
            return super().learn(knowledge, examples, seed)
        size = bucket(max(len(examples), 2), 2**30)
        return _update(
            knowledge.prior, trees.padded(examples, size), (np.arange(size) < len(examples)).astype(float)
        )

    def method(self) -> Inference:
        return self.inference or _Update()

    def examined(self, knowledge: Knowledge, examples: np.ndarray, budget: Budget) -> tuple[Any, Fit]:
        if not isinstance(self.method(), _Update):
            return super().examined(knowledge, examples, budget)
        posterior = self.learn(knowledge, examples, budget.seed)
        draws = trees.take(self.draw(knowledge, posterior, DRAWS, budget.seed), None)
        fit = Fit(_Update.title, self.as_modes(posterior), draws, log_evidence=LogEvidence(0, 0, is_bound=True))
        return posterior, modes.examined(fit, self.problem(knowledge, examples), budget.seed)

    def score_modes(self, knowledge: Knowledge, posterior: Any, queries: np.ndarray) -> np.ndarray:
        return in_batches(functools.partial(scoring.of_one_class, knowledge.prior, posterior), queries, 512)[
            None, :, None
        ]

    def score(self, knowledge: Knowledge, posterior: Any, queries: np.ndarray) -> np.ndarray:
        return self.score_modes(knowledge, posterior, queries)[0, :, 0]

    def score_many(self, knowledge: Knowledge, posteriors: Sequence[Any], queries: np.ndarray) -> np.ndarray:
        scores = np.full((len(queries), len(posteriors)), -np.inf)
        is_plain = type(self).score is Gaussian.score and not np.ptp(knowledge.prior.freedom)
        is_many = len(posteriors) >= scoring.CLASSES_AT_ONCE // 8
        if is_plain and is_many and max(own.freedom[0] for own in posteriors) < scoring.MOST_FREEDOM:
            scores = scoring.of_many_classes(knowledge.prior, posteriors, queries)
        left = np.flatnonzero(~np.isfinite(scores).all(0)).tolist()
        each = job_map if len(queries) > 8 else map  # For a few pictures, threads cost more than they save.
        for number, own in zip(
            left, each(lambda n: self.score(knowledge, posteriors[n], queries), left), strict=True
        ):
            scores[:, number] = own
        return scores


class _Axes:
    """How the known classes vary along a whitened axis."""

    def __init__(self, whitening: Whitening, known: Known):
        rows = validation.spread_sample(known, 4000)
        codes, classes = whitened(whitening, trees.take(known.signals, rows)).astype(float), known.classes[rows]
        self._counts = np.bincount(classes)
        self._means = validation.class_sums(codes, classes) / self._counts[:, None]
        self._scatters = validation.class_sums((codes - self._means[classes]) ** 2, classes)
        self.total = float(np.mean(codes**2) + 1e-12)
        within = self._scatters.mean(1).sum() / max(len(codes) - len(self._counts), 1)
        self.within = float(np.clip(within / self.total, 0.02, 0.98))
        """As a share of the total."""

    def models(self, classes: int, pictures: int) -> NormalWishart:
        """Each variance has one picture's worth of the pooled one, so that none is zero."""
        variances = (self._scatters + self.within * self.total) / self._counts[:, None]
        return NormalWishart.around(
            self._means[:classes, :, None], variances[:classes, :, None, None], CERTAIN, CERTAIN
        )
