"""The sufficient statistics of a class whose examples each take one of several looks, a Gaussian on every axis."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from oneshot_jax.distributions.elliptical import Elliptical
from oneshot_jax.distributions.normal_wishart import Statistics
from oneshot_jax.inference.conjugate import Allocation, Expectations, Problem, categorical


def log_densities(density: Elliptical, vectors: Float[Array, "rows axes"]) -> Float[Array, "looks rows"]:
    """Without an axis of looks, the density has one look."""
    return density.log_prob(vectors.T[..., None]).sum(-2).reshape(-1, len(vectors))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LooksProblem(Problem):
    """Its prior has the one block `class`, and its examples are vectors."""

    def _statistics(self, weights: Float[Array, "looks examples"]) -> dict[str, Any]:
        by_axis = jnp.repeat(weights[:, None], self.examples.shape[1], 1).reshape(
            *self.prior["class"].freedom.shape, -1
        )
        return {"class": Statistics.of(self.examples.T[..., None], by_axis), "mixing": weights.sum(1)}

    def statistics(self, allocation: Allocation, weights: Float[Array, "looks examples"]) -> dict[str, Any]:
        return self._statistics(weights)

    def expectations(self, posterior: Any) -> Expectations:
        terms = posterior["mixing"].expected_log()[:, None] + log_densities(
            posterior["class"].expected_log_density(), self.examples
        )
        weights = jax.nn.softmax(terms, 0) * self.is_example
        return Expectations(self._statistics(weights), jax.nn.logsumexp(terms, 0) * self.is_example, weights.T)

    def redraw(self, others: Any, number: Int[Array, ""], power: Array, key: PRNGKeyArray) -> Allocation:
        own = log_densities(others["class"].predictive(), self.examples[number, None])[:, 0]
        return Allocation(categorical(power * (jnp.log(others["mixing"].predictive()) + own), key), jnp.zeros(0))
