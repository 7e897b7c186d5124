"""What VBEM, Gibbs and enumeration ask of a model: sufficient statistics, given each example's choices."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.inference.method import Budget, Fit, Inference, Modes
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_even_batches
from oneshot_jax.runtime.kernels import brief, float64, kernel


class Allocation(NamedTuple):
    """The examples' discrete choices. Given them, the posterior is conjugate."""

    component: Int[Array, " examples"]
    regions: Int[Array, "examples parts"]
    """Whatever else an example chooses. It may have no columns."""


class Expectations(NamedTuple):
    statistics: dict[str, Any]
    log_likelihoods: Float[Array, " examples"]
    assignments: Float[Array, "examples ..."]


@dataclass(frozen=True)
class Problem(ABC):
    """A prior and examples. Subclasses are frozen dataclasses that are registered with JAX as trees."""

    needs_float64: ClassVar[bool] = True

    prior: Any
    """In the family of `gaussian_blocks`."""
    examples: Any
    count: Any
    """How many of the rows are examples. Any others are padding."""

    @abstractmethod
    def expectations(self, posterior: Any) -> Expectations:
        """The E-step."""

    @abstractmethod
    def statistics(
        self, allocation: Allocation, weights: Float[Array, "components examples"]
    ) -> dict[str, Any]: ...

    @abstractmethod
    def redraw(self, others: Any, number: Int[Array, ""], power: Array, key: PRNGKeyArray) -> Allocation:
        """One example's choice, from its predictive under the other examples' posterior, raised to a power."""

    def log_base(self, allocation: Allocation) -> Float[Array, " examples"]:
        """Each example's terms of the log joint that no parameter changes."""
        return jnp.zeros(len(allocation.component))

    def random_regions(self, keys: PRNGKeyArray) -> Int[Array, "examples parts"]:
        return jnp.zeros((len(keys), 0), jnp.int32)

    def choices_of_regions(self) -> list[Int[np.ndarray, "choices parts"]]:
        """All that each example has."""
        return [np.zeros((1, 0), np.int32)] * int(self.count)

    def prepared(self, exhaustive: bool = False) -> Self:
        """With the work that every iteration shares done. If `exhaustive`, sums leave out no choice."""
        return self

    @property
    def components(self) -> int:
        return gaussian_blocks.components(self.prior)

    @property
    def is_example(self) -> Array:
        return jnp.arange(trees.length(self.examples)) < self.count

    def padded(self) -> Self:
        """To 8, 16, 32... rows, so that a new number of examples rarely compiles."""
        return replace(self, examples=trees.padded(self.examples, max(8, 1 << int(self.count - 1).bit_length())))

    def random_allocation(self, key: PRNGKeyArray) -> Allocation:
        keys = jax.vmap(lambda number: jax.random.fold_in(key, number))(jnp.arange(trees.length(self.examples)))
        component = jax.vmap(lambda key: jax.random.randint(jax.random.fold_in(key, 0), (), 0, self.components))(
            keys
        )
        return Allocation(component.astype(jnp.int32), self.random_regions(keys).astype(jnp.int32))

    def membership(self, allocation: Allocation) -> Float[Array, "components examples"]:
        return jax.nn.one_hot(allocation.component, self.components, axis=0) * self.is_example

    def conditional(self, allocation: Allocation, weights: Array | None = None) -> Any:
        """The posterior if the allocation were known."""
        weights = self.membership(allocation) if weights is None else weights
        return gaussian_blocks.update(self.prior, self.statistics(allocation, weights))

    def log_joint(self, allocation: Allocation) -> Float[Array, ""]:
        """With the parameters integrated out."""
        statistics = self.statistics(allocation, self.membership(allocation))
        base = jnp.where(self.is_example, self.log_base(allocation), 0).sum()
        return gaussian_blocks.log_evidence(self.prior, statistics) + base

    def sweep(self, allocation: Allocation, power: Array, key: PRNGKeyArray) -> Allocation:
        """Collapsed Gibbs: redraw each example's choice given the others', from the joint raised to a power."""

        def visit(number: Int[Array, ""], allocation: Allocation) -> Allocation:
            others = self.conditional(allocation, self.membership(allocation).at[:, number].set(0))
            own = self.redraw(others, number, power, jax.random.fold_in(key, number))
            return jax.tree.map(lambda rows, row: rows.at[number].set(row.astype(rows.dtype)), allocation, own)

        return jax.lax.fori_loop(0, self.count, visit, allocation)


@float64
@kernel
@brief
def _conditionals(problem: Problem, allocations: Allocation) -> Any:
    return jax.vmap(problem.conditional)(allocations)


def conditionals(problem: Problem, allocations: Allocation) -> Any:
    return in_even_batches(lambda batch: _conditionals(problem, batch), allocations, 200)


def evenly[T](each: T) -> Modes[T]:
    return Modes(np.full(trees.length(each), -np.log(trees.length(each))), each)


def categorical(logits: Float[Array, " n"], key: PRNGKeyArray) -> Int[Array, ""]:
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


class ConjugateInference(Inference):
    is_bayesian: ClassVar[bool] = True

    @abstractmethod
    def infer(self, problem: Problem, budget: Budget) -> Fit:
        """A fit with `modes`."""
