"""Ratios of Student-t densities, for one class and for many."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.devices import job_map, resident
from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import float64, kernel

CLASSES_AT_ONCE = 128
MOST_FREEDOM = 5000
"""Past this, terms of a product are so near 1 that float32 loses them."""
_AXES_A_LOGARITHM = 64
_AXES_A_PASS = 4  # Their slopes and offsets then stay in registers.
_QUERIES_AT_ONCE = 512


@float64
@cached_on_disk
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
@cached_on_disk
@kernel
def scaled(posteriors: NormalWishart) -> Scaled:
    """For classes whose axes have equal degrees of freedom."""
    same = posteriors.predictive()
    slope = same.whitener[..., 0, 0] / jnp.sqrt(same.freedom)
    arrays: Any = slope, slope * same.centre[..., 0], (same.freedom[:, 0] + 1) / 2, same.log_peak.sum(1)
    return Scaled(*(own.astype(jnp.float32) for own in arrays))


def _in_runs(rows: Float[np.ndarray, "rows axes"]) -> Float[np.ndarray, "logarithms passes axes rows"]:
    logarithms = math.ceil(rows.shape[1] / _AXES_A_LOGARITHM)
    padded = np.pad(rows.T, ((0, -rows.shape[1] % (logarithms * _AXES_A_PASS)), (0, 0)))
    return np.ascontiguousarray(padded).reshape(logarithms, -1, _AXES_A_PASS, len(rows))


@cached_on_disk
@kernel
def log_predictives(classes: Scaled, queries: Array) -> Float[Array, "queries classes"]:
    """Slopes, offsets and queries are `_in_runs`, whose axes share one logarithm. Not finite if one overflows."""

    def multiply(product: Array, axes: tuple[Array, ...]) -> tuple[Array, None]:
        for x, slope, offset in zip(*axes, strict=True):
            product *= 1 + (slope[:, None] * x - offset[:, None]) ** 2
        return product, None

    def add(total: Array, run: tuple[Array, ...]) -> tuple[Array, None]:
        return total + jnp.log(jax.lax.scan(multiply, jnp.ones_like(total), run)[0]), None

    nothing = jnp.zeros((len(classes.power), queries.shape[-1]), queries.dtype)
    total, _ = jax.lax.scan(add, nothing, (queries, classes.slope, classes.offset))
    return (classes.log_peak[:, None] - classes.power[:, None] * total).T


def of_many_classes(
    prior: NormalWishart, posteriors: Sequence[NormalWishart], queries: Float[np.ndarray, "queries axes"]
) -> Float[np.ndarray, "queries classes"]:
    """Not finite where a product overflows."""

    def prepared(some: Sequence[NormalWishart]) -> Scaled:
        own = scaled(trees.padded(trees.stack(some), CLASSES_AT_ONCE))
        return resident(own._replace(slope=_in_runs(own.slope), offset=_in_runs(own.offset)))

    batches = list(job_map(prepared, list(itertools.batched([prior, *posteriors], CLASSES_AT_ONCE, strict=False))))

    def of_batch(some: np.ndarray) -> np.ndarray:
        runs = resident(_in_runs(some))
        found = np.hstack([log_predictives(classes, runs) for classes in batches])
        with np.errstate(invalid="ignore"):
            return found[:, 1 : 1 + len(posteriors)] - found[:, :1]

    return in_batches(of_batch, queries, _QUERIES_AT_ONCE)
