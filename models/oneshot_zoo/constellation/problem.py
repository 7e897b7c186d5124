"""The constellation's sufficient statistics, by which the shared VBEM, Gibbs and enumeration learn it."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from oneshot_jax.distributions.normal_wishart import Statistics
from oneshot_jax.inference.conjugate import Allocation, Expectations, Problem, categorical
from oneshot_jax.runtime import trees
from oneshot_zoo.constellation.hypotheses import (
    Hypotheses,
    Search,
    combinations,
    describe,
    every_hypothesis,
    listed,
    random_regions,
    weigh,
)
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.constellation.scenes import Scene, in_precision


def _named(shape: Statistics, appearance: Statistics) -> dict[str, Any]:
    return {"shape": shape, "appearance": appearance, "mixing": shape.count}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PartsProblem(Problem):
    """Its examples are scenes, and each chooses a component and a region for every part."""

    search: Search = field(metadata={"static": True})
    hypotheses: Hypotheses | None = None
    """Each picture's, once it is `prepared`, unless a beam finds them."""

    @classmethod
    def of(cls, prior: Hyperparameters, scenes: Scene, search: Search | None = None) -> PartsProblem:
        return cls(prior, in_precision(scenes, np.float64), np.int64(trees.length(scenes)), search or Search())

    @property
    def is_exhaustive(self) -> bool:
        return self.search.is_exact(self.examples.radius.shape[1], self.prior.parts)

    def prepared(self, exhaustive: bool = False) -> PartsProblem:
        def of_scene(scene: Scene) -> Hypotheses | None:
            return (
                every_hypothesis(scene, self.prior.parts)
                if exhaustive
                else listed(scene, self.prior.parts, self.search)
            )

        return replace(self, hypotheses=jax.vmap(of_scene)(self.examples))

    def choices_of_regions(self) -> list[np.ndarray]:
        return [combinations(int(count), self.prior.parts) for count in self.examples.present[: self.count].sum(1)]

    def random_regions(self, keys: PRNGKeyArray) -> Int[Array, "pictures parts"]:
        return jax.vmap(lambda scene, key: random_regions(scene, self.prior.parts, key))(self.examples, keys)

    def _chosen(self, allocation: Allocation) -> tuple[Hypotheses, Array, Array]:
        """Each picture's hypothesis, with its parts' appearances and their background densities."""

        def one(scene: Scene, regions: Array) -> tuple[Hypotheses, Array, Array]:
            only = trees.take(describe(scene, regions[None]), (..., 0))
            return only, scene.appearance[regions], scene.log_background[regions]

        return jax.vmap(one)(self.examples, allocation.regions)

    def statistics(self, allocation: Allocation, weights: Float[Array, "components pictures"]) -> dict[str, Any]:
        hypotheses, appearance, _ = self._chosen(allocation)
        by_part = jnp.repeat(weights[:, None], self.prior.parts, 1)
        return _named(Statistics.of(hypotheses.shape, weights), Statistics.of(appearance.swapaxes(0, 1), by_part))

    def log_base(self, allocation: Allocation) -> Float[Array, " pictures"]:
        hypotheses, _, log_background = self._chosen(allocation)
        return hypotheses.log_base - log_background.sum(1)

    def redraw(
        self, others: Hyperparameters, number: Int[Array, ""], power: Array, key: PRNGKeyArray
    ) -> Allocation:
        """Statistics are in float64. The terms, which are most of the work, need only float32."""
        picture = trees.take((self.examples, self.hypotheses), number)
        densities, (scene, hypotheses) = in_precision((others.predictive(), picture), jnp.float32)
        own, terms = weigh(densities, scene, hypotheses, self.search)
        index = categorical(jnp.where(terms > -jnp.inf, power.astype(jnp.float32) * terms, -jnp.inf).ravel(), key)
        return Allocation(index // terms.shape[1], own.at(terms, index))

    def expectations(self, posterior: Hyperparameters) -> Expectations:
        """Equation 19, and the statistics of equations 23 to 26. Assignments are pictures x parts x regions."""
        components, parts, (pictures, regions) = self.components, self.prior.parts, self.examples.radius.shape
        densities = posterior.expected()

        def of_picture(number: Int[Array, ""]) -> tuple[Statistics, Array, Array]:
            own, terms = weigh(densities, *trees.take((self.examples, self.hypotheses), number), self.search)
            weights = jnp.exp(terms - terms.max())
            responsibility = weights * (1 / weights.sum())
            slots = jnp.arange(components)[:, None, None], jnp.arange(parts)[:, None], own.regions
            taken = (
                jnp.zeros((components, parts, regions))
                .at[slots]
                .add(responsibility[:, None], mode="promise_in_bounds")
            )
            return Statistics.of(own.shape.mT, responsibility), taken, jnp.log(weights.sum()) + terms.max()

        def visit(number: Int[Array, ""], found: Any) -> Any:
            return jax.tree.map(lambda rows, row: rows.at[number].set(row), found, of_picture(number))

        empty = jax.tree.map(lambda row: jnp.zeros((pictures, *row.shape)), jax.eval_shape(of_picture, 0))
        shapes, taken, log_likelihoods = jax.lax.fori_loop(0, self.count, visit, empty)
        weights = jnp.moveaxis(taken, 0, 2).reshape(components, parts, -1)
        appearance = Statistics.of(self.examples.appearance.reshape(pictures * regions, -1), weights)
        return Expectations(_named(shapes.pooled(), appearance), log_likelihoods, taken.sum(1))
