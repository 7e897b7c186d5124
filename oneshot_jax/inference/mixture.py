"""VBEM for a plain mixture of Gaussians.

A Gaussian's log density is linear in the products of a point's coordinates, and its statistics are their sums.
So each step is one matrix product. The points are centred first, so that an offset costs no precision.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier
from jaxtyping import Array, Float

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.elliptical import Elliptical
from oneshot_jax.distributions.normal_wishart import NormalWishart, Statistics
from oneshot_jax.distributions.small_matrices import outer
from oneshot_jax.inference import vbem
from oneshot_jax.runtime.kernels import float64, kernel

_CHUNK = 128  # Points whose intermediate results stay in the processor's cache.
_MOST_KEPT = 2**23  # Products that are worked out once. More are worked out afresh at each step.


class Mixture(NamedTuple):
    mixing: Dirichlet
    components: NormalWishart

    def update(self, statistics: Statistics) -> Mixture:
        return Mixture(self.mixing.update(statistics.count), self.components.update(statistics))

    def log_predictive(self, points: Float[Array, "n d"]) -> Float[Array, " n"]:
        terms = jnp.log(self.mixing.predictive())[:, None] + self.components.predictive().log_prob(points)
        return jax.nn.logsumexp(terms, 0)


def _products(columns: Float[Array, "d+1 points"]) -> Float[Array, "pairs points"]:
    first, second = np.triu_indices(len(columns))
    return optimization_barrier(columns[first] * columns[second])


def _coefficients(density: Elliptical, origin: Float[Array, " d"]) -> Float[Array, "components pairs"]:
    """Of the log density less its peak, in the products of 1 and a point's offsets from `origin`."""
    rows = jnp.concatenate([density.whitener @ (origin - density.centre)[..., None], density.whitener], -1)
    first, second = np.triu_indices(rows.shape[-1])
    return (rows.mT @ rows)[:, first, second] * np.where(first == second, -0.5, -1)


def _statistics(sums: Float[Array, "components pairs"], origin: Float[Array, " d"]) -> Statistics:
    places = np.zeros((len(origin) + 1,) * 2, int)
    places[np.triu_indices(len(places))] = np.arange(sums.shape[1])
    moments = sums[:, np.maximum(places, places.T)]
    count = moments[:, 0, 0]
    mean = moments[:, 0, 1:] / jnp.maximum(count, 1e-30)[:, None]
    return Statistics(count, origin + mean, moments[:, 1:, 1:] - count[:, None, None] * outer(mean))


@float64
@kernel
def fit_mixture(
    prior: Mixture, start: Mixture, points: Float[Array, "n d"], *, tolerance: float, max_iterations: int
) -> vbem.Solution:
    origin = points.astype(float).mean(0)
    columns = jnp.pad(jnp.c_[jnp.ones(len(points)), points - origin], ((0, -len(points) % _CHUNK), (0, 0)))
    chunks = columns.reshape(-1, _CHUNK, columns.shape[1]).mT
    is_kept = columns.size * columns.shape[1] // 2 <= _MOST_KEPT
    chunks = jax.vmap(_products)(chunks) if is_kept else chunks

    def e_step(posterior: Mixture) -> tuple[Statistics, Array]:
        density = posterior.components.expected_log_density()
        log_peaks = posterior.mixing.expected_log() + density.log_peak
        coefficients = _coefficients(density, origin).at[:, 0].add(log_peaks)

        def add(sums: Array, chunk: Array) -> tuple[Array, Any]:
            products = chunk if is_kept else _products(chunk)
            terms = optimization_barrier(coefficients @ products)
            peak = optimization_barrier(terms.max(0))
            # Responsibilities need only float32, whose exponential takes half the time.
            weights = optimization_barrier(jnp.exp((terms - peak).astype(jnp.float32)))
            total = optimization_barrier(weights.astype(float).sum(0))
            return sums + optimization_barrier(weights * (1 / total)) @ products.T, (total, peak)

        sums, (totals, peaks) = jax.lax.scan(add, jnp.zeros_like(coefficients), chunks)
        log_likelihood = (jnp.log(totals) + peaks).ravel()[: len(points)].sum()
        divergence = posterior.mixing.kl(prior.mixing) + posterior.components.kl(prior.components).sum()
        return _statistics(sums, origin), log_likelihood - divergence

    return vbem.solve(e_step, prior.update, start, tolerance, max_iterations)
