"""Allocations of regions to parts (section 2.1.2): all of them, or a beam of the best.

Parts keep their left-to-right order, so a hypothesis is a combination of regions. All likelihoods are
ratios to that of the same picture as background.
"""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from oneshot_jax.plugin import Settings, setting
from oneshot_jax.runtime import limits
from oneshot_zoo.constellation.parameters import Densities
from oneshot_zoo.constellation.scenes import Scene


class Search(Settings):
    """How sums over hypotheses are made."""

    exact_up_to: int = setting(10_000, "Sum exactly when a picture has at most this many hypotheses.", ge=0)
    beam: int = setting(256, "Otherwise, keep this many as parts are added one by one.", ge=1, le=10**5)
    candidates: int | None = setting(None, "The beam tries only this many regions for each part.", ge=1, le=1000)

    def is_exact(self, regions: int, parts: int) -> bool:
        return math.comb(regions, parts) <= self.exact_up_to


class Hypotheses(NamedTuple):
    """They run along the last axis, so that loops vectorise. A beam's have a leading axis of components."""

    regions: Int[Array, "... parts hypotheses"]
    shape: Float[Array, "... shape hypotheses"]
    log_base: Float[Array, "... hypotheses"]
    """The hypothesis's prior over the background's shape density. Minus infinity if it is not valid."""

    def at(self, terms: Array, index: Array) -> Int[Array, " parts"]:
        """The regions of the hypothesis that has this place in the flattened `terms`."""
        component, hypothesis = jnp.divmod(index, terms.shape[1])
        return (self.regions if self.regions.ndim == 2 else self.regions[component])[:, hypothesis]


@functools.cache
def _combinations(regions: int, parts: int) -> Int[np.ndarray, "hypotheses parts"]:
    return np.array(list(itertools.combinations(range(regions), parts)), np.int32)


def combinations(regions: int, parts: int) -> Int[np.ndarray, "hypotheses parts"]:
    subject, remedy = f"An exact sum over {parts} parts of {regions} regions", "Use VBEM, or fewer of either."
    limits.HYPOTHESES.check(math.comb(regions, parts), subject, remedy)
    return _combinations(regions, parts)


def log_count(scene: Scene, parts: int) -> Array:
    """log |H|."""
    factors = jnp.maximum(scene.present.sum() - jnp.arange(parts), 1) / jnp.arange(1, parts + 1)
    return jnp.log(factors).sum().astype(scene.radius.dtype)


def relative_positions(positions: Any, scale: Any) -> Any:
    """The shape of parts at these positions: invariant to translation, and to scale through the landmark's."""
    relative = (positions[..., 1:, :] - positions[..., :1, :]) / scale[..., None, None]
    return relative.reshape(*scale.shape, 2 * relative.shape[-2])


def describe(scene: Scene, regions: Int[Array, "... hypotheses parts"]) -> Hypotheses:
    parts, scale = regions.shape[-1], scene.radius[regions[..., 0]]
    valid = scene.present[regions[..., -1]] & (jnp.diff(regions) > 0).all(-1)
    # Uniform over a picture of area 1, a position in units of the scale has density scale squared.
    log_base = -log_count(scene, parts) - 2 * (parts - 1) * jnp.log(scale)
    return Hypotheses(
        regions.mT,
        relative_positions(scene.position[regions], scale).mT,
        jnp.where(valid, log_base, -jnp.inf),
    )


def every_hypothesis(scene: Scene, parts: int) -> Hypotheses:
    return describe(scene, jnp.asarray(combinations(len(scene.radius), parts)))


def listed(scene: Scene, parts: int, search: Search) -> Hypotheses | None:
    """Every hypothesis, if the search is exact. They do not depend on the parameters, so loops reuse them."""
    return every_hypothesis(scene, parts) if search.is_exact(len(scene.radius), parts) else None


def random_regions(scene: Scene, parts: int, key: PRNGKeyArray) -> Int[Array, " parts"]:
    lots = jax.random.uniform(key, scene.present.shape, jnp.float32) + scene.present
    return jnp.sort(jax.lax.top_k(lots, parts)[1])


def _prospects(appearance: Float[Array, "parts regions"]) -> Float[Array, "parts regions"]:
    """The best appearance that the later parts can add, if a part takes a region."""
    rows = [jnp.zeros_like(appearance[0])]
    for row in appearance[:0:-1]:
        onwards = jax.lax.associative_scan(jnp.maximum, row + rows[-1], reverse=True)
        rows.append(jnp.append(onwards[1:], -jnp.inf))
    return jnp.stack(rows[::-1])


def _candidates(appearance: Float[Array, "parts regions"], most: int | None) -> Int[Array, "parts candidates"]:
    """For each part, its regions in the hypotheses that look best. So some of them are always in order."""
    if most is None or most >= appearance.shape[1]:
        return jnp.broadcast_to(jnp.arange(appearance.shape[1], dtype=jnp.int32), appearance.shape)
    best = _prospects(appearance[::-1, ::-1])[::-1, ::-1] + appearance + _prospects(appearance)
    return jax.lax.top_k(best.astype(jnp.float32), most)[1]


def _beam(densities: Densities, appearance: Float[Array, "parts regions"], scene: Scene, search: Search) -> Array:
    """One component's best hypotheses. The whitener's rows give each part's position given the earlier ones."""
    parts, shape, candidates = len(appearance), densities.shape, _candidates(appearance, search.candidates)
    tried = jnp.zeros(appearance.shape, bool).at[jnp.arange(parts)[:, None], candidates].set(True)
    (first, *later), onwards = candidates, appearance + _prospects(jnp.where(tried, appearance, -jnp.inf))
    chosen, offsets = first[:, None], jnp.zeros((len(first), 0), appearance.dtype)
    gained = appearance[0, first] - 2 * (parts - 1) * jnp.log(scene.radius[first])
    distance = jnp.zeros_like(gained)
    for part, own in enumerate(later, 1):
        i, landmark = 2 * part - 2, chosen[:, 0]
        origin, shrink = scene.position[landmark], 1 / scene.radius[landmark][:, None]
        x, y = ((scene.position[own, a] - origin[:, a, None]) * shrink - shape.centre[i + a] for a in (0, 1))
        expected = (offsets[:, None, :] * shape.whitener[i : i + 2, :i]).sum(-1)
        across = expected[:, :1] + shape.whitener[i, i] * x
        down = expected[:, 1:] + shape.whitener[i + 1, i] * x + shape.whitener[i + 1, i + 1] * y
        distances = distance[:, None] + across**2 + down**2
        promise = gained[:, None] + onwards[part, own] + shape.at_distance(distances)
        promise = jnp.where(own > chosen[:, -1:], promise, -jnp.inf).astype(jnp.float32)
        parent, pick = jnp.divmod(jax.lax.top_k(promise.ravel(), min(search.beam, promise.size))[1], len(own))
        region = own[pick]
        gained = jnp.where(region > chosen[parent, -1], gained[parent] + appearance[part, region], -jnp.inf)
        chosen, distance = jnp.hstack([chosen[parent], region[:, None]]), distances[parent, pick]
        offsets = jnp.hstack([offsets[parent], x[parent, pick, None], y[parent, pick, None]])
    return chosen


def weigh(
    densities: Densities, scene: Scene, hypotheses: Hypotheses | None, search: Search
) -> tuple[Hypotheses, Float[Array, "components hypotheses"]]:
    """The logs of the terms of equation 9, for these hypotheses or, given none, for a beam's."""
    appearance = densities.appearance.log_prob(scene.appearance) - scene.log_background
    # The barriers keep XLA from fusing everything into one loop that it cannot vectorise.
    appearance, densities, hypotheses = jax.lax.optimization_barrier(
        (jnp.where(scene.present, appearance, -jnp.inf), densities, hypotheses)
    )
    if hypotheses is None:
        hypotheses = describe(scene, jax.vmap(lambda d, a: _beam(d, a, scene, search))(densities, appearance))

    def looks(table: Float[Array, "parts regions"], regions: Int[Array, "parts hypotheses"]) -> Any:
        rows = zip(table, regions, strict=True)
        return sum(row.at[own].get(mode="promise_in_bounds", wrap_negative_indices=False) for row, own in rows)

    by_component = jax.vmap(looks, (0, None if hypotheses.regions.ndim == 2 else 0))(appearance, hypotheses.regions)
    shape, by_component = jax.lax.optimization_barrier(
        (densities.shape.log_prob(hypotheses.shape.mT), by_component)
    )
    return hypotheses, densities.log_weight[:, None] + shape + by_component + hypotheses.log_base
