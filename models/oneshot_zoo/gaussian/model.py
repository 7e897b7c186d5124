"""A class as a Gaussian over embeddings, with a Normal-Wishart prior learned from the known classes."""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy import numpyro
lazy from numpyro import distributions

from oneshot_jax.distributions.normal_wishart import NormalWishart, Statistics
from oneshot_jax.model import Known, Model
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing import validation
from oneshot_jax.preprocessing.whitening import Sample, Whitening
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import bucket, in_batches
from oneshot_jax.runtime.executables import kept
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_jax.signals import as_vectors


class Knowledge(NamedTuple):
    whitening: Whitening
    prior: NormalWishart
    """One block of one dimension for each axis of the whitened space."""


@kept
@kernel
def _whitened(whitening: Whitening, vectors: Float[Array, "pictures features"]) -> Float[Array, "pictures axes"]:
    whitened = (vectors - whitening.centre) @ whitening.basis
    if whitened.shape[1] < 8:
        return whitened  # With so few axes, length is much of what tells classes apart.
    # The length of an embedding mostly says how typical it is, and has far heavier tails than a Gaussian's.
    return whitened * jax.lax.rsqrt(jnp.mean(whitened**2, 1, keepdims=True) + 1e-30)


@float64
@kernel
def _update(prior: NormalWishart, examples: Float[Array, "examples axes"], weights: Array) -> NormalWishart:
    return prior.update(
        Statistics.of(examples.T[..., None].astype(float), jnp.broadcast_to(weights, examples.T.shape))
    )


@float64
@kept
@kernel
def _log_bayes_factors(
    prior: NormalWishart, posterior: NormalWishart, queries: Float[Array, "queries axes"]
) -> Array:
    # Constants are worked out in float64; the rest, which is all the work, needs only float32.
    densities = jax.tree.map(lambda leaf: leaf.astype(queries.dtype), (posterior.predictive(), prior.predictive()))
    same, other = jax.lax.optimization_barrier(densities)
    ratios = jax.vmap(
        lambda query: (same.log_prob(query[:, None, None]) - other.log_prob(query[:, None, None]))[:, 0]
    )(queries)
    return jax.lax.optimization_barrier(ratios).sum(1)


class Gaussian(Model):
    """Each class is a Gaussian in the space where known classes are round. Fast, and best on embeddings."""

    knowledge_type: ClassVar[Any] = Knowledge
    posterior_type: ClassVar[Any] = NormalWishart

    standardised: bool | None = setting(None, "Divide each feature by its spread within classes. Chosen if unset.")
    shrinkage: float | None = setting(None, "Of the within-class covariance to a sphere. Chosen if unset.", gt=0)
    emphasis: float | None = setting(
        None, "On the axes that tell known classes apart. Chosen if unset.", ge=0, lt=1
    )
    within: float | None = setting(
        None, "Share of the variance that is within classes. Measured if unset.", gt=0, lt=1
    )
    freedom: float = setting(100.0, "Examples that the prior on a class's variances is worth.", gt=2)
    dimensions: int = setting(1024, "Longer vectors are first reduced to this many principal components.", ge=1)

    def settled(self, known: Known) -> "Gaussian":
        return self._fitted(known)[0]

    def fit(self, known: Known) -> Knowledge:
        return self._fitted(known)[1]

    def _fitted(self, known: Known) -> tuple["Gaussian", Knowledge]:
        sample = Sample(known, self.dimensions)
        recipe = sample.choose(self.standardised, self.shrinkage, self.emphasis)
        whitening = sample.whitening(recipe)
        total, measured = _variances(whitening, known)
        within, axes = self.within or measured, np.zeros((whitening.basis.shape[1], 1))
        prior = NormalWishart.around(axes, within * total, within / (1 - within), self.freedom)
        return self.replace(**recipe._asdict(), within=within), Knowledge(whitening, prior)

    def encode(self, knowledge: Knowledge, signals: Any) -> Float[np.ndarray, "pictures axes"]:
        return _encode(knowledge.whitening, signals)

    def learn(self, knowledge: Knowledge, examples: np.ndarray, seed: int) -> NormalWishart:
        size = bucket(max(len(examples), 2), 2**30)
        return _update(
            knowledge.prior, trees.padded(examples, size), (np.arange(size) < len(examples)).astype(float)
        )

    def score(self, knowledge: Knowledge, posterior: NormalWishart, queries: np.ndarray) -> np.ndarray:
        return in_batches(functools.partial(_log_bayes_factors, knowledge.prior, posterior), queries, 512)

    def declare(self, knowledge: Knowledge, examples: np.ndarray | None) -> None:

        mean, precision = jax.tree.map(jnp.asarray, knowledge.prior).declare("class")
        with numpyro.plate("examples", 1 if examples is None else len(examples)):
            normal = distributions.Normal(mean[:, 0], precision[:, 0, 0] ** -0.5)
            numpyro.sample("embedding", normal.to_event(1), obs=examples)

    @float64
    def draw(self, knowledge: Knowledge, posterior: NormalWishart, count: int, seed: int) -> dict[str, Any]:
        mean, precision = jax.jit(jax.vmap(posterior.sample))(jax.random.split(jax.random.key(seed), count))
        return {"class_mean": mean, "class_precision": precision}


def _encode(whitening: Whitening, signals: Any) -> Float[np.ndarray, "pictures axes"]:
    return in_batches(lambda batch: _whitened(whitening, as_vectors(batch)), signals, 512)


def _variances(whitening: Whitening, known: Known) -> tuple[float, float]:
    """Of a whitened axis, and the share of it that lies within classes."""
    rows = validation.spread_sample(known, 4000)
    codes, classes = _encode(whitening, trees.take(known.signals, rows)).astype(float), known.classes[rows]
    counts = np.bincount(classes)
    means = validation.class_sums(codes, classes) / counts[:, None]
    total = np.mean(codes**2) + 1e-12
    within = np.mean((codes - means[classes]) ** 2) * len(codes) / max(len(codes) - len(counts), 1)
    return float(total), float(np.clip(within / total, 0.02, 0.98))
