"""A whole model: class means scatter around one centre, and pictures around their class's mean."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from oneshot_jax.model import Known, Model
from oneshot_jax.plugin import setting
from oneshot_jax.signals import as_vectors


class Knowledge(NamedTuple):
    centre: np.ndarray
    basis: np.ndarray
    between: np.ndarray
    within: np.ndarray


class Posterior(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray


def log_normal(points: np.ndarray, mean: Any, variance: np.ndarray) -> np.ndarray:
    return -((points - mean) ** 2 / variance + np.log(variance)).sum(1) / 2


class Spherical(Model):
    """Round Gaussian classes of one known size."""

    knowledge_type: ClassVar[Any] = Knowledge
    posterior_type: ClassVar[Any] = Posterior

    dimensions: int = setting(16, "Directions kept: those along which class means differ most.", ge=1)

    def fit(self, known: Known) -> Knowledge:
        vectors = as_vectors(known.signals)
        means = np.array([vectors[rows].mean(0) for rows in known.rows])
        centre = means.mean(0)
        basis = np.linalg.svd(means - centre, full_matrices=False)[2][: self.dimensions].T
        within = ((vectors - means[known.classes]) @ basis).var() + 1e-9
        return Knowledge(centre, basis, ((means - centre) @ basis).var() + 1e-9, within)

    def encode(self, knowledge: Knowledge, signals: Any) -> np.ndarray:
        return (as_vectors(signals) - knowledge.centre) @ knowledge.basis

    def learn(self, knowledge: Knowledge, examples: np.ndarray, seed: int) -> Posterior:
        variance = 1 / (1 / knowledge.between + len(examples) / knowledge.within)
        return Posterior(variance * examples.sum(0) / knowledge.within, variance)

    def score(self, knowledge: Knowledge, posterior: Posterior, queries: np.ndarray) -> np.ndarray:
        same = log_normal(queries, posterior.mean, posterior.variance + knowledge.within)
        return same - log_normal(queries, 0, knowledge.between + knowledge.within)

    # `declare` and `draw` are all that `oneshot compare` needs to check `learn` against NUTS.

    def declare(self, knowledge: Knowledge, examples: np.ndarray | None) -> None:
        import numpyro
        from numpyro.distributions import Normal

        mean = numpyro.sample("mean", Normal(np.zeros(knowledge.basis.shape[1]), knowledge.between**0.5).to_event())
        with numpyro.plate("examples", 1 if examples is None else len(examples)):
            numpyro.sample("example", Normal(mean, knowledge.within**0.5).to_event(1), obs=examples)

    def draw(self, knowledge: Knowledge, posterior: Posterior, count: int, seed: int) -> dict[str, np.ndarray]:
        size = (count, len(posterior.mean))
        return {"mean": np.random.default_rng(seed).normal(posterior.mean, posterior.variance**0.5, size)}
