"""A class as a mixture of Gaussians, for things with several looks."""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
lazy import numpyro
lazy from numpyro import distributions

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.inference.method import Inference, Modes
from oneshot_jax.inference.restarts import Vbem
from oneshot_jax.plugin import setting
from oneshot_jax.programs.conjugate import ConjugateModel
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_zoo.gaussian.looks import LooksProblem, log_densities
from oneshot_zoo.gaussian.model import Gaussian, Knowledge


class Posterior(NamedTuple):
    log_weight: Float[np.ndarray, " modes"]
    looks: NormalWishart
    mixing: Dirichlet


@float64
@kernel
def _log_bayes_factors(prior: NormalWishart, posterior: Posterior, queries: Array) -> Float[Array, "queries modes"]:
    def under(looks: NormalWishart) -> Array:
        return log_densities(jax.tree.map(lambda leaf: leaf.astype(queries.dtype), looks.predictive()), queries)

    each = jax.lax.map(under, posterior.looks) + jnp.log(posterior.mixing.predictive())[..., None]
    return (jax.nn.logsumexp(each, 1) - under(prior)).T


class Mixture(Gaussian):
    """Each example takes one of a class's looks, and each look is a class of the Gaussian model."""

    posterior_type: ClassVar[Any] = Posterior
    usual_judge: ClassVar[str] = "gibbs"

    looks: int = setting(3, "The most that a class has.", ge=2, le=32)
    concentration: float = setting(0.1, "Of the Dirichlet on their weights. Lower expects fewer to be used.", gt=0)

    def _prior(self, knowledge: Knowledge) -> dict[str, Any]:
        looks = jax.tree.map(lambda leaf: leaf[None].repeat(self.looks, 0), knowledge.prior)
        return {"class": looks, "mixing": Dirichlet(np.full(self.looks, self.concentration))}

    def declare(self, knowledge: Knowledge, examples: np.ndarray | None) -> None:
        prior = self._prior(knowledge)
        weights = numpyro.sample("mixing", distributions.Dirichlet(jnp.asarray(prior["mixing"].concentration)))
        mean, deviation = self.declare_looks(prior["class"])
        with numpyro.plate("examples", 1 if examples is None else len(examples)):
            look = numpyro.sample("look", distributions.Categorical(weights))
            numpyro.sample("embedding", distributions.Normal(mean[look], deviation[look]).to_event(1), obs=examples)

    def axes(self) -> dict[str, tuple[str, ...]]:
        own = {name: ("look", *axes) for name, axes in super().axes().items() if name != "embedding"}
        return super().axes() | own | {"mixing": ("look",)}

    def method(self) -> Inference:
        return self.inference or Vbem(restarts=4, tolerance=1e-3)

    def problem(self, knowledge: Knowledge, examples: np.ndarray) -> LooksProblem:
        return LooksProblem(self._prior(knowledge), examples.astype(float), np.int64(len(examples)))

    def from_modes(self, modes: Modes[Any]) -> Posterior:
        return Posterior(modes.log_weight, modes.each["class"], modes.each["mixing"])

    def as_modes(self, posterior: Posterior) -> Modes[Any]:
        return Modes(posterior.log_weight, {"class": posterior.looks, "mixing": posterior.mixing})

    def score_modes(self, knowledge: Knowledge, posterior: Posterior, queries: np.ndarray) -> np.ndarray:
        return in_batches(functools.partial(_log_bayes_factors, knowledge.prior, posterior), queries, 512)[None]

    learn, score = ConjugateModel.learn, ConjugateModel.score
