"""Ratios of Student-t densities, for one class and for many."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_batches, in_even_batches
from oneshot_jax.runtime.executables import kept
from oneshot_jax.runtime.kernels import float64, kernel

CLASSES_AT_ONCE = 128
MOST_FREEDOM = 5000
"""Past this, terms of a product are so near 1 that float32 loses them."""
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


class Scaled(NamedTuple):
    """Classes' predictives, as `log_peak - power * log1p((slope * x - offset) ** 2)` on each axis."""

    slope: Float[np.ndarray, "classes axes"]
    offset: Float[np.ndarray, "classes axes"]
    power: Float[np.ndarray, " classes"]
    log_peak: Float[np.ndarray, " classes"]


@float64
@kept
@kernel
def scaled(posteriors: NormalWishart) -> Scaled:
    """For classes whose axes have equal degrees of freedom."""
    same = posteriors.predictive()
    slope = same.whitener[..., 0, 0] / jnp.sqrt(same.freedom)
    arrays: Any = slope, slope * same.centre[..., 0], (same.freedom[:, 0] + 1) / 2, same.log_peak.sum(1)
    return Scaled(*(own.astype(jnp.float32) for own in arrays))


@kept
@kernel
def log_predictives(classes: Scaled, queries: Float[Array, "queries axes"]) -> Float[Array, "classes queries"]:
    """Several axes share one logarithm. Minus infinity where their product overflows."""

    def in_runs(rows: Any) -> Array:
        padded = jnp.pad(rows.T, ((0, -rows.shape[1] % _AXES_A_LOGARITHM), (0, 0)))
        return padded.reshape(-1, _AXES_A_LOGARITHM, len(rows))

    def add(total: Array, run: tuple[Array, ...]) -> tuple[Array, None]:
        terms = (1 + (a[:, None] * x - b[:, None]) ** 2 for x, a, b in zip(*run, strict=True))
        return total + jnp.log(functools.reduce(jnp.multiply, terms)), None

    runs = jax.lax.optimization_barrier((in_runs(queries), in_runs(classes.slope), in_runs(classes.offset)))
    total, _ = jax.lax.scan(add, jnp.zeros((len(classes.slope), len(queries)), queries.dtype), runs)
    return classes.log_peak[:, None] - classes.power[:, None] * total


def of_many_classes(
    prior: NormalWishart, posteriors: Sequence[NormalWishart], queries: Float[np.ndarray, "queries axes"]
) -> Float[np.ndarray, "queries classes"]:
    """Not finite where a product overflows."""
    classes = in_even_batches(scaled, trees.stack([prior, *posteriors]), CLASSES_AT_ONCE)

    def of_batch(some: np.ndarray) -> np.ndarray:
        return in_even_batches(lambda own: log_predictives(own, some), classes, CLASSES_AT_ONCE).T

    found = in_batches(of_batch, queries, 512)
    with np.errstate(invalid="ignore"):
        return found[:, 1:] - found[:, :1]
