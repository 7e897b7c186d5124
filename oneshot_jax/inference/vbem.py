"""Variational Bayesian EM: alternate a model's two steps until its parameters stop moving."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int


class Status(enum.IntEnum):
    CONVERGED = 0
    OUT_OF_ITERATIONS = 1
    NOT_FINITE = 2


class Solution(NamedTuple):
    posterior: Any
    statistics: Any
    """From the E-step on that posterior."""
    bound: Float[Array, ""]
    bounds: Float[Array, " max_iterations"]
    """The bound at each iteration. The last is repeated to the end."""
    iterations: Int[Array, ""]
    status: Int[Array, ""]


def solve(
    e_step: Callable[[Any], tuple[Any, Array]],
    m_step: Callable[[Any], Any],
    start: Any,
    tolerance: float,
    max_iterations: int,
) -> Solution:
    """`e_step` gives a posterior's statistics and its bound; `m_step`, the posterior for statistics.

    Stops as the paper does (section 3.2): when no parameter changes by `tolerance` (relatively, if above 1).
    """

    def iterate(state: tuple[Any, ...]) -> tuple[Any, ...]:
        _, posterior, bounds, done, *_ = state
        statistics, bound = e_step(posterior)
        following = m_step(statistics)
        new, old = ravel_pytree(following)[0], ravel_pytree(posterior)[0]
        change = (jnp.abs(new - old) / jnp.maximum(jnp.abs(old), 1)).max()
        bounds = jnp.where(jnp.arange(max_iterations) >= done, bound, bounds)
        return posterior, following, bounds, done + 1, change, statistics

    e_step = jax.jit(e_step)  # Traced once, for its shapes and for the loop.
    nothing = jax.tree.map(jnp.zeros_like, jax.eval_shape(e_step, start)[0])
    state = start, start, jnp.zeros(max_iterations), jnp.int32(0), jnp.inf, nothing
    posterior, _, bounds, done, change, statistics = jax.lax.while_loop(
        lambda state: (state[3] < max_iterations) & (state[4] >= tolerance), iterate, state
    )
    status = jnp.where(change < tolerance, Status.CONVERGED, Status.OUT_OF_ITERATIONS)
    finite = jnp.isfinite(bounds[-1]) & jnp.isfinite(change)
    return Solution(posterior, statistics, bounds[-1], bounds, done, jnp.where(finite, status, Status.NOT_FINITE))
