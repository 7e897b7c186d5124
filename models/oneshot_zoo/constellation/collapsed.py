"""The model with its parameters integrated out, leaving one component and hypothesis for each picture."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from oneshot_jax.distributions.normal_wishart import Statistics
from oneshot_jax.runtime import trees
from oneshot_zoo.constellation.hypotheses import Hypotheses, Search, describe, random_regions, weigh
from oneshot_zoo.constellation.parameters import Evidence, Hyperparameters
from oneshot_zoo.constellation.problem import Problem
from oneshot_zoo.constellation.scenes import Scene, in_precision


class Allocation(NamedTuple):
    component: Int[Array, " pictures"]
    regions: Int[Array, "pictures parts"]


def random_allocation(problem: Problem, key: PRNGKeyArray) -> Allocation:
    pictures, prior = trees.length(problem.scenes), problem.prior
    keys = jax.vmap(lambda number: jax.random.fold_in(key, number))(jnp.arange(pictures))
    regions = jax.vmap(lambda scene, key: random_regions(scene, prior.parts, key))(problem.scenes, keys)
    component = jax.vmap(lambda key: jax.random.randint(jax.random.fold_in(key, 0), (), 0, prior.components))(keys)
    return Allocation(component.astype(jnp.int32), regions.astype(jnp.int32))


def _chosen(problem: Problem, allocation: Allocation) -> tuple[Hypotheses, Array, Array]:
    """Each picture's hypothesis, with its parts' appearances and their background densities."""

    def one(scene: Scene, regions: Array) -> tuple[Hypotheses, Array, Array]:
        only = trees.take(describe(scene, regions[None]), (..., 0))
        return only, scene.appearance[regions], scene.log_background[regions]

    return jax.vmap(one)(problem.scenes, allocation.regions)


def membership(problem: Problem, allocation: Allocation) -> Float[Array, "components pictures"]:
    is_example = jnp.arange(len(allocation.component)) < problem.count
    return jax.nn.one_hot(allocation.component, problem.prior.components, axis=0) * is_example


def evidence_of(problem: Problem, allocation: Allocation, weights: Float[Array, "components pictures"]) -> Evidence:
    hypotheses, appearance, _ = _chosen(problem, allocation)
    by_part = jnp.repeat(weights[:, None], problem.prior.parts, 1)
    return Evidence(Statistics.of(hypotheses.shape, weights), Statistics.of(appearance.swapaxes(0, 1), by_part))


def conditional(problem: Problem, allocation: Allocation) -> Hyperparameters:
    """The posterior if the allocation were known."""
    return problem.prior.update(evidence_of(problem, allocation, membership(problem, allocation)))


def log_joint(problem: Problem, allocation: Allocation) -> Float[Array, ""]:
    weights, (hypotheses, _, log_background) = membership(problem, allocation), _chosen(problem, allocation)
    base = jnp.where(weights.sum(0) > 0, hypotheses.log_base - log_background.sum(1), 0).sum()
    return problem.prior.log_evidence(evidence_of(problem, allocation, weights)) + base


def _categorical(logits: Float[Array, " n"], key: PRNGKeyArray) -> Int[Array, ""]:
    """Picks a row and then a column: two random numbers, where Gumbel's trick would need n."""
    width = 16 * math.ceil(math.isqrt(len(logits)) / 16)
    weights = jnp.pad(jnp.exp(logits - logits.max()), (0, -len(logits) % width)).reshape(-1, width)

    def pick(weights: Array, uniform: Array) -> Array:
        totals = jnp.cumsum(weights)
        # Rounding must never land on an entry with no weight.
        return jnp.argmax((weights > 0) & (totals >= uniform * jnp.where(weights > 0, totals, 0).max()))

    uniform = jax.random.uniform(key, (2,), logits.dtype)
    row = pick(weights.sum(1), uniform[0])
    return row * width + pick(weights[row], uniform[1])


def sweep(
    problem: Problem,
    hypotheses: Hypotheses | None,
    search: Search,
    allocation: Allocation,
    power: Array,
    key: PRNGKeyArray,
) -> Allocation:
    """Redraw each picture's allocation given the others', from the joint raised to a power.

    Statistics are in float64. The terms, which are most of the work, need only float32.
    """
    scenes, hypotheses = in_precision((problem.scenes, hypotheses), jnp.float32)

    def redraw(number: Int[Array, ""], allocation: Allocation) -> Allocation:
        others = membership(problem, allocation).at[:, number].set(0)
        densities = in_precision(
            problem.prior.update(evidence_of(problem, allocation, others)).predictive(), jnp.float32
        )
        own, terms = weigh(densities, *trees.take((scenes, hypotheses), number), search)
        tempered = jnp.where(terms > -jnp.inf, power.astype(jnp.float32) * terms, -jnp.inf)
        index = _categorical(tempered.ravel(), jax.random.fold_in(key, number))
        component, regions = index // terms.shape[1], own.at(terms, index)
        return Allocation(
            allocation.component.at[number].set(component.astype(jnp.int32)),
            allocation.regions.at[number].set(regions),
        )

    return jax.lax.fori_loop(0, problem.count, redraw, allocation)
