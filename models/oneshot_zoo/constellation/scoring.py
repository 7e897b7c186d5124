"""Bayes factors of new pictures (section 2.1.4), and where the parts lie in them."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oneshot_jax.runtime.executables import cached_on_disk
from oneshot_jax.runtime.kernels import float64, kernel, sharded
from oneshot_zoo.constellation.hypotheses import Search, listed, weigh
from oneshot_zoo.constellation.parameters import Densities, Hyperparameters
from oneshot_zoo.constellation.scenes import Scene, in_precision


class Predictive(NamedTuple):
    """Each mode's densities for a new picture, weighted by the chance that it shows these parts."""

    whole: Densities
    occluded: Densities | None
    """With a further leading axis, of the part that is hidden."""


@float64
@cached_on_disk
@kernel
def predictive(modes: Hyperparameters, *, occlusion: float) -> Predictive:
    """With probability `occlusion`, one of the parts right of the leftmost is hidden, and is marginalised."""

    def weighted(own: Hyperparameters, chance: float) -> Any:
        densities = jax.vmap(Hyperparameters.predictive)(own)
        return in_precision(densities._replace(log_weight=densities.log_weight + math.log(chance)), jnp.float32)

    def without(part: Int[Array, ""]) -> Densities:
        return weighted(jax.vmap(lambda mode: mode.without_part(part))(modes), occlusion / (modes.parts - 1))

    if not occlusion or modes.parts == 1:
        return Predictive(weighted(modes, 1), None)
    return Predictive(weighted(modes, 1 - occlusion), jax.lax.map(without, jnp.arange(1, modes.parts)))


def _each_mode(densities: Densities, scenes: Scene, search: Search) -> tuple[Array, Array, Array]:
    """Pictures x modes: the log Bayes factor, and the best hypothesis with its term."""

    def of_scene(scene: Scene) -> tuple[Array, Array, Array]:
        every = listed(scene, densities.appearance.centre.shape[-2], search)

        def of_mode(mode: Densities) -> tuple[Array, Array, Array]:
            own, terms = weigh(mode, scene, every, search)
            return jax.nn.logsumexp(terms), own.at(terms, terms.argmax()), terms.max()

        return jax.lax.map(of_mode, densities, batch_size=8)

    return jax.lax.map(of_scene, scenes)


@float64
@cached_on_disk
@sharded
def log_bayes_factors(densities: Predictive, scenes: Scene, *, search: Search) -> Float[Array, "pictures modes"]:
    visible = _each_mode(densities.whole, scenes, search)[0]
    if densities.occluded is None:
        return visible
    hidden = jax.lax.map(lambda own: _each_mode(own, scenes, search)[0], densities.occluded)
    return jnp.logaddexp(visible, jax.nn.logsumexp(hidden, 0))


@float64
@sharded
def best_hypotheses(
    densities: Densities, scenes: Scene, *, search: Search
) -> tuple[Int[Array, "pictures parts"], Array]:
    """The regions of each picture's heaviest term under any mode, and that term."""
    _, regions, terms = _each_mode(densities, scenes, search)
    return regions[jnp.arange(len(regions)), terms.argmax(1)], terms.max(1)
