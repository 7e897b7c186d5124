"""What an inference method is given, and what it gives back."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from oneshot_jax.distributions.normal_wishart import Statistics
from oneshot_jax.inference.summary import Budget, Convergence
from oneshot_jax.plugin import Plugin
from oneshot_jax.runtime import trees
from oneshot_zoo.constellation.hypotheses import Hypotheses, Search, every_hypothesis, listed, weigh
from oneshot_zoo.constellation.parameters import Densities, Evidence, Hyperparameters, Modes, Parameters
from oneshot_zoo.constellation.scenes import Scene, in_precision
lazy from oneshot_zoo.constellation.prior import ConstellationPrior


class Problem(NamedTuple):
    prior: Hyperparameters
    scenes: Scene
    count: Any
    """How many of the scenes are examples. Any others are padding."""

    @classmethod
    def of(cls, prior: Hyperparameters, scenes: Scene) -> "Problem":
        return cls(prior, in_precision(scenes, np.float64), np.int64(trees.length(scenes)))

    def padded(self) -> "Problem":
        """To 8, 16, 32... scenes, so that a new number of examples rarely compiles. Padding is never visited."""
        return self._replace(scenes=trees.padded(self.scenes, max(8, 1 << int(self.count - 1).bit_length())))

    def hypotheses(self, search: Search) -> Hypotheses | None:
        return jax.vmap(lambda scene: listed(scene, self.prior.parts, search))(self.scenes)

    def every_hypothesis(self) -> Hypotheses:
        return jax.vmap(lambda scene: every_hypothesis(scene, self.prior.parts))(self.scenes)


class Expectations(NamedTuple):
    evidence: Evidence
    log_likelihood: Float[Array, ""]
    assignments: Float[Array, "pictures parts regions"]


def expectations(
    densities: Densities, problem: Problem, hypotheses: Hypotheses | None, search: Search
) -> Expectations:
    """The E-step (equation 19), and the statistics of equations 23 to 26."""
    components, parts, (pictures, regions) = (
        problem.prior.components,
        problem.prior.parts,
        problem.scenes.radius.shape,
    )

    def of_picture(number: Int[Array, ""]) -> tuple[Statistics, Array, Array]:
        own, terms = weigh(densities, *trees.take((problem.scenes, hypotheses), number), search)
        weights = jnp.exp(terms - terms.max())
        responsibility = weights * (1 / weights.sum())
        slots = jnp.arange(components)[:, None, None], jnp.arange(parts)[:, None], own.regions
        taken = (
            jnp.zeros((components, parts, regions)).at[slots].add(responsibility[:, None], mode="promise_in_bounds")
        )
        return Statistics.of(own.shape.mT, responsibility), taken, jnp.log(weights.sum()) + terms.max()

    def visit(number: Int[Array, ""], found: Any) -> Any:
        return jax.tree.map(lambda rows, row: rows.at[number].set(row), found, of_picture(number))

    empty = jax.tree.map(lambda row: jnp.zeros((pictures, *row.shape)), jax.eval_shape(of_picture, 0))
    shapes, taken, log_likelihoods = jax.lax.fori_loop(0, problem.count, visit, empty)
    weights = jnp.moveaxis(taken, 0, 2).reshape(components, parts, -1)
    appearance = Statistics.of(problem.scenes.appearance.reshape(pictures * regions, -1), weights)
    return Expectations(Evidence(shapes.pooled(), appearance), log_likelihoods.sum(), taken.sum(1))


@dataclass(frozen=True, eq=False)
class Fit:
    modes: Modes
    draws: Parameters | None = None
    """Chains x draws. Without them, a comparison draws from the modes."""
    convergence: Convergence | None = None
    log_evidence: float | None = None
    bound_curve: np.ndarray | None = None
    assignments: np.ndarray | None = None
    """The method's own. Without them, a comparison works them out from the draws."""
    log_weights: np.ndarray | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Inference(Plugin):
    """A way from the constellation's prior and some examples to a posterior."""

    group: ClassVar[str] = "inference"
    title: ClassVar[str]
    needs_conjugacy: ClassVar[bool] = True

    @abstractmethod
    def infer(self, problem: Problem, prior: "ConstellationPrior", search: Search, budget: Budget) -> Fit: ...

    def pool(self, log_weight: np.ndarray, scores: Float[np.ndarray, "queries modes"]) -> np.ndarray:
        """The log Bayes factor under the whole mixture, from those under its modes."""
        return np.logaddexp.reduce(scores + log_weight, axis=1)
