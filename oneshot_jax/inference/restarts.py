"""VBEM (the constellation paper's section 2.2.2) for any conjugate problem, from several starts."""

import functools
import math
from abc import abstractmethod
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.inference import vbem
from oneshot_jax.inference.conjugate import ConjugateInference, Problem, evenly
from oneshot_jax.inference.method import Budget, Fit, LogEvidence
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_shares
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import float64, sharded

_SAME_OPTIMUM = 1e-3  # Nats between the bounds of two runs.


class Restarted(ConjugateInference):
    """EM from several starts. Subclasses give the M-step and say which optima to keep."""

    annealing: ClassVar[tuple[float, ...]] = (*np.linspace(0.3, 1, 30), 1.5, 2, 4)
    """The power of the joint in each sweep of an annealed start."""

    restarts: int = setting(32, "Runs from different starts.", ge=1)
    start: Literal["annealed", "random", "paper"] = setting(
        "annealed",
        "'annealed' Gibbs sweeps find the best optima; 'random' hypotheses find varied ones; "
        "'paper' is the data's means with random covariances.",
    )
    tolerance: float = setting(1e-4, "Stop when no parameter changes by this much.", ge=0)
    max_iterations: int = setting(500, "Or after this many iterations.", ge=1, le=10**5)

    @abstractmethod
    def m_step(self, prior: Any, statistics: dict[str, Any]) -> Any: ...

    @abstractmethod
    def penalty(self, posterior: Any, prior: Any) -> Any:
        """What the objective takes away from the expected log likelihood."""

    @abstractmethod
    def chosen(self, bounds: np.ndarray) -> np.ndarray:
        """The runs that make up the posterior."""

    def _first(self, problem: Problem, key: PRNGKeyArray) -> Any:
        keys = jax.random.split(key, 1 + len(self.annealing))
        allocation = problem.random_allocation(keys[0])
        if self.start == "annealed":
            steps = jnp.asarray(self.annealing), keys[1:]
            return problem.conditional(
                jax.lax.scan(lambda now, step: (problem.sweep(now, *step), None), allocation, steps)[0]
            )
        if self.start == "random":
            # Each component begins as one choice of one example, and the E-step finds its likes.
            seeds = (
                jax.random.randint(keys[1], (), 0, problem.count) + jnp.arange(problem.components)
            ) % problem.count
            return problem.conditional(allocation, jax.nn.one_hot(seeds, len(allocation.component)))
        return _means_with_random_covariances(problem, keys)

    def run(self, problem: Problem, key: PRNGKeyArray) -> vbem.Solution:
        def e_step(posterior: Any) -> tuple[Any, Array]:
            found = problem.expectations(posterior)
            return found, found.log_likelihoods.sum() - self.penalty(posterior, problem.prior)

        def m_step(found: Any) -> Any:
            return self.m_step(problem.prior, found.statistics)

        return vbem.solve(e_step, m_step, self._first(problem, key), self.tolerance, self.max_iterations)

    def solutions(self, problem: Problem, seed: int) -> vbem.Solution:
        """Every run, whatever its status."""
        seeds = np.stack([np.full(self.restarts, seed), np.arange(self.restarts)], 1).astype(np.uint32)
        return in_shares(functools.partial(_runs, problem.padded(), method=self), seeds, math.gcd(self.restarts, 4))

    def infer(self, problem: Problem, budget: Budget) -> Fit:
        solutions = self.solutions(problem, budget.seed)
        statuses = [vbem.Status(int(status)).name.lower() for status in solutions.status]
        solutions = trees.take(solutions, solutions.status != vbem.Status.NOT_FINITE)
        if not len(solutions.bound):
            raise OneshotError(f"{self.title} broke down from every start. Is the prior's scale that of the data?")
        best = trees.take(solutions, solutions.bound.argmax())
        chosen = trees.take(solutions, self.chosen(np.asarray(solutions.bound)))
        return Fit(
            self.title,
            evenly(chosen.posterior),
            finished=bool((chosen.status == vbem.Status.CONVERGED).all()),
            log_evidence=LogEvidence(float(best.bound), 0.0, is_bound=True),
            bound_curve=np.asarray(best.bounds[: best.iterations]),
            details={"bounds": solutions.bound.tolist(), "statuses": statuses},
        )


def _means_with_random_covariances(problem: Problem, keys: PRNGKeyArray) -> Any:
    def statistics(key: PRNGKeyArray) -> dict[str, Any]:
        allocation = problem.random_allocation(key)
        return problem.statistics(allocation, problem.membership(allocation) / len(keys[1:]))

    each = jax.vmap(statistics)(keys[1:])
    pooled = {name: own.sum(0) if name == "mixing" else own.pooled() for name, own in each.items()}
    blocks = gaussian_blocks.gaussians(mean := gaussian_blocks.update(problem.prior, pooled))
    for (name, block), key in zip(blocks.items(), jax.random.split(keys[0], len(blocks)), strict=True):
        shrinkage = 2 ** jax.random.uniform(key, block.freedom.shape, minval=-2)
        blocks[name] = block._replace(rate=block.rate * shrinkage[..., None, None])
    return gaussian_blocks.replaced(mean, blocks)


@float64
@sharded
def _runs(problem: Problem, seeds: Array, *, method: Restarted) -> vbem.Solution:
    problem = problem.prepared()
    return jax.lax.map(lambda seed: method.run(problem, jax.random.wrap_key_data(seed)), seeds)


class Vbem(Restarted):
    """Variational Bayesian EM. The posterior is a mixture of the optima that the runs find."""

    title: ClassVar[str] = "VBEM"
    remedy: ClassVar[str] = (
        "Each optimum is surer of its assignments than the posterior is. inference.kind = 'resampled-vbem' "
        "corrects most of that by importance weights, and 'gibbs' all of it."
    )

    average_logs: bool = setting(False, "Average the optima's log Bayes factors, not the factors themselves.")

    def m_step(self, prior: Any, statistics: dict[str, Any]) -> Any:
        return gaussian_blocks.update(prior, statistics)

    def penalty(self, posterior: Any, prior: Any) -> Array:
        return gaussian_blocks.kl(posterior, prior)

    def chosen(self, bounds: np.ndarray) -> np.ndarray:
        if self.start != "annealed":
            return np.arange(len(bounds))
        # Annealing aims at the posterior, so each optimum is weighted by its bound, however often it was found.
        # The weights are rounded to copies, which keeps the count, and so the compiled shapes, the same.
        weights = np.exp(bounds - bounds.max()) / (abs(bounds[:, None] - bounds) < _SAME_OPTIMUM).sum(1)
        order = np.argsort(-bounds, kind="stable")
        marks = (np.arange(len(bounds)) + 0.5) / len(bounds)
        return order[np.searchsorted(np.cumsum(weights[order]) / weights.sum(), marks)]
