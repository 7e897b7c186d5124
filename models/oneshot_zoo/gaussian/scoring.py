"""Ratios of Student-t densities, for one class and for many."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.runtime.executables import kept
from oneshot_jax.runtime.kernels import float64, kernel

_AXES_A_LOGARITHM = 16


@float64
@kept
@kernel
def of_one_class(prior: NormalWishart, posterior: NormalWishart, queries: Float[Array, "queries axes"]) -> Array:
    # Constants are worked out in float64; the rest, which is all the work, needs only float32.
    densities = jax.tree.map(lambda leaf: leaf.astype(queries.dtype), (posterior.predictive(), prior.predictive()))
    same, other = jax.lax.optimization_barrier(densities)
    ratios = jax.vmap(
        lambda query: (same.log_prob(query[:, None, None]) - other.log_prob(query[:, None, None]))[:, 0]
    )(queries)
    return jax.lax.optimization_barrier(ratios).sum(1)


@float64
@kept
@kernel
def of_many_classes(
    prior: NormalWishart, posteriors: NormalWishart, queries: Float[Array, "queries axes"]
) -> Float[Array, "queries classes"]:
    """For classes whose axes have equal degrees of freedom, so that several axes can share one logarithm.

    Minus infinity where their product overflows.
    """
    same, other = posteriors.predictive(), jax.tree.map(lambda leaf: leaf.astype(queries.dtype), prior.predictive())
    slope = same.whitener[..., 0, 0] / jnp.sqrt(same.freedom)

    def in_runs(rows: Array) -> Array:
        padded = jnp.pad(rows.T.astype(queries.dtype), ((0, -rows.shape[1] % _AXES_A_LOGARITHM), (0, 0)))
        return padded.reshape(-1, _AXES_A_LOGARITHM, len(rows))

    def add(total: Array, run: tuple[Array, ...]) -> tuple[Array, None]:
        terms = (1 + (x[:, None] * a - b) ** 2 for x, a, b in zip(*run, strict=True))
        return total + jnp.log(functools.reduce(jnp.multiply, terms)), None

    runs = jax.lax.optimization_barrier((in_runs(queries), in_runs(slope), in_runs(slope * same.centre[..., 0])))
    total, _ = jax.lax.scan(add, jnp.zeros((len(queries), len(slope)), queries.dtype), runs)
    alone = other.log_prob(queries.T[..., None]).sum(0, dtype=float)
    return same.log_peak.sum(1) - (same.freedom[:, 0] + 1) / 2 * total - alone[:, None]
