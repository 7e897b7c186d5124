"""VBEM for a plain mixture of Gaussians."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart, Statistics
from oneshot_jax.inference import vbem
from oneshot_jax.runtime.kernels import float64, kernel

_CHUNK = 1024  # Points whose intermediate results stay in the processor's cache.


class Mixture(NamedTuple):
    mixing: Dirichlet
    components: NormalWishart

    def update(self, statistics: Statistics) -> "Mixture":
        return Mixture(self.mixing.update(statistics.count), self.components.update(statistics))

    def log_predictive(self, points: Float[Array, "n d"]) -> Float[Array, " n"]:
        terms = jnp.log(self.mixing.predictive())[:, None] + self.components.predictive().log_prob(points)
        return jax.nn.logsumexp(terms, 0)


@float64
@kernel
def fit_mixture(
    prior: Mixture, start: Mixture, points: Float[Array, "n d"], *, tolerance: float, max_iterations: int
) -> vbem.Solution:
    padding = -len(points) % _CHUNK
    chunks = jnp.pad(points.astype(float), ((0, padding), (0, 0))).reshape(-1, _CHUNK, points.shape[1]).mT
    counted = (jnp.arange(len(points) + padding) < len(points)).reshape(-1, _CHUNK)

    def e_step(posterior: Mixture) -> tuple[Statistics, Array]:
        density, log_weight = posterior.components.expected_log_density(), posterior.mixing.expected_log()

        def of_chunk(chunk: tuple[Array, Array]) -> tuple[Statistics, Array]:
            points, counted = chunk[0].T, chunk[1]
            terms = jax.lax.optimization_barrier(log_weight[:, None] + density.log_prob(points))
            peak = jax.lax.optimization_barrier(terms.max(0))
            weights = jnp.exp(terms - peak)
            total = weights.sum(0)
            return Statistics.of(points, weights * (counted / total)), counted @ (jnp.log(total) + peak)

        statistics, log_totals = jax.lax.map(of_chunk, (chunks, counted))
        divergence = posterior.mixing.kl(prior.mixing) + posterior.components.kl(prior.components).sum()
        return statistics.pooled(), log_totals.sum() - divergence

    return vbem.solve(e_step, prior.update, start, tolerance, max_iterations)
