"""Bayes factors of new pictures (section 2.1.4), and where the parts lie in them."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oneshot_jax.runtime.executables import kept
from oneshot_jax.runtime.kernels import float64, sharded
from oneshot_zoo.constellation.hypotheses import Search, listed, weigh
from oneshot_zoo.constellation.parameters import Densities, Hyperparameters
from oneshot_zoo.constellation.scenes import Scene, in_precision


def _each_mode(modes: Hyperparameters, scenes: Scene, search: Search) -> tuple[Array, Array, Array]:
    """Pictures x modes: the log Bayes factor, and the best hypothesis with its term."""
    densities = in_precision(jax.vmap(Hyperparameters.predictive)(modes), jnp.float32)

    def of_scene(scene: Scene) -> tuple[Array, Array, Array]:
        every = listed(scene, modes.parts, search)

        def of_mode(mode: Densities) -> tuple[Array, Array, Array]:
            own, terms = weigh(mode, scene, every, search)
            return jax.nn.logsumexp(terms), own.at(terms, terms.argmax()), terms.max()

        return jax.lax.map(of_mode, densities, batch_size=8)

    return jax.lax.map(of_scene, scenes)


@float64
@kept
@sharded
def log_bayes_factors(
    modes: Hyperparameters, scenes: Scene, *, search: Search, occlusion: float
) -> Float[Array, "pictures modes"]:
    """With probability `occlusion`, one of the parts right of the leftmost is hidden, and is marginalised."""
    visible = _each_mode(modes, scenes, search)[0]
    if not occlusion or modes.parts == 1:
        return visible

    def without(part: Int[Array, ""]) -> Array:
        return _each_mode(jax.vmap(lambda mode: mode.without_part(part))(modes), scenes, search)[0]

    hidden = jax.nn.logsumexp(jax.lax.map(without, jnp.arange(1, modes.parts)), 0, b=occlusion / (modes.parts - 1))
    return jnp.logaddexp(visible + jnp.log1p(-occlusion), hidden)


@float64
@sharded
def best_hypotheses(
    modes: Hyperparameters, scenes: Scene, *, search: Search
) -> tuple[Int[Array, "pictures parts"], Array]:
    """The regions of each picture's heaviest term under any mode, and that term."""
    _, regions, terms = _each_mode(modes, scenes, search)
    return regions[jnp.arange(len(regions)), terms.argmax(1)], terms.max(1)
