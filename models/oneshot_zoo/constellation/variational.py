"""VBEM for the constellation (section 2.2.2), from several starts."""

import functools
import math
from abc import abstractmethod
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from oneshot_jax.inference import vbem
from oneshot_jax.inference.summary import Budget
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_shares
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import float64, sharded
from oneshot_zoo.constellation import collapsed
from oneshot_zoo.constellation.hypotheses import Hypotheses, Search
from oneshot_zoo.constellation.parameters import Evidence, Hyperparameters, Modes
from oneshot_zoo.constellation.problem import Fit, Inference, Problem, expectations

_NEGLIGIBLE_NATS = 4
_ANNEALING = np.concatenate([np.linspace(0.3, 1, 30), [1.5, 2, 4]])


class Restarted(Inference):
    """EM from several starts. Subclasses give the M-step and say which optima to keep."""

    restarts: int = setting(32, "Runs from different starts.", ge=1)
    start: Literal["annealed", "random", "paper"] = setting(
        "annealed",
        "'annealed' Gibbs sweeps find the best optima; 'random' hypotheses find varied ones; "
        "'paper' is the data's means with random covariances.",
    )
    tolerance: float = setting(1e-4, "Stop when no parameter changes by this much.", ge=0)
    max_iterations: int = setting(500, "Or after this many iterations.", ge=1, le=10**5)

    @abstractmethod
    def m_step(self, prior: Hyperparameters, evidence: Evidence) -> Hyperparameters: ...

    @abstractmethod
    def penalty(self, posterior: Hyperparameters, prior: Hyperparameters) -> Any:
        """What the objective takes away from the expected log likelihood."""

    @abstractmethod
    def kept(self, bounds: np.ndarray) -> np.ndarray:
        """The runs that make up the posterior."""

    def _first(
        self, problem: Problem, hypotheses: Hypotheses | None, search: Search, key: PRNGKeyArray
    ) -> Hyperparameters:
        prior, keys = problem.prior, jax.random.split(key, 1 + len(_ANNEALING))
        allocation = collapsed.random_allocation(problem, keys[0])
        if self.start == "annealed":
            sweep = functools.partial(collapsed.sweep, problem, hypotheses, search)
            allocation, _ = jax.lax.scan(
                lambda now, step: (sweep(now, *step), None), allocation, (jnp.asarray(_ANNEALING), keys[1:])
            )
            return collapsed.conditional(problem, allocation)
        if self.start == "random":
            # Each component begins as one hypothesis of one picture, and the E-step finds its likes.
            first = jax.random.randint(keys[1], (), 0, problem.count)
            weights = jax.nn.one_hot(
                (first + jnp.arange(prior.components)) % problem.count, len(allocation.component)
            )
            return prior.update(collapsed.evidence_of(problem, allocation, weights))

        def evidence(key: PRNGKeyArray) -> Evidence:
            allocation = collapsed.random_allocation(problem, key)
            return collapsed.evidence_of(
                problem, allocation, collapsed.membership(problem, allocation) / len(keys[1:])
            )

        mean = prior.update(Evidence(*(block.pooled() for block in jax.vmap(evidence)(keys[1:]))))
        shape, appearance = (
            block._replace(
                rate=block.rate * 2 ** jax.random.uniform(key, block.freedom.shape, minval=-2)[..., None, None]
            )
            for block, key in zip(mean[:2], jax.random.split(keys[0]), strict=True)
        )
        return Hyperparameters(shape, appearance, mean.mixing)

    def run(
        self, problem: Problem, hypotheses: Hypotheses | None, search: Search, key: PRNGKeyArray
    ) -> vbem.Solution:
        def e_step(posterior: Hyperparameters) -> tuple[Any, Array]:
            found = expectations(posterior.expected(), problem, hypotheses, search)
            return found, found.log_likelihood - self.penalty(posterior, problem.prior)

        start = self._first(problem, hypotheses, search, key)
        return vbem.solve(
            e_step,
            lambda found: self.m_step(problem.prior, found.evidence),
            start,
            self.tolerance,
            self.max_iterations,
        )

    def solutions(self, problem: Problem, search: Search, seed: int) -> vbem.Solution:
        """Every run, whatever its status."""
        seeds = np.stack([np.full(self.restarts, seed), np.arange(self.restarts)], 1).astype(np.uint32)
        run = functools.partial(_runs, problem.padded(), method=self, search=search)
        return in_shares(run, seeds, math.gcd(self.restarts, 4))

    def infer(self, problem: Problem, prior: Any, search: Search, budget: Budget) -> Fit:
        solutions = self.solutions(problem, search, budget.seed)
        statuses = [vbem.Status(int(status)).name.lower() for status in solutions.status]
        solutions = trees.take(solutions, solutions.status != vbem.Status.NOT_FINITE)
        if not len(solutions.bound):
            raise OneshotError(f"{self.title} broke down from every start. Is the prior's scale that of the data?")
        best, kept = (
            trees.take(solutions, solutions.bound.argmax()),
            trees.take(solutions, self.kept(np.asarray(solutions.bound))),
        )
        return Fit(
            Modes.evenly(kept.posterior),
            log_evidence=float(best.bound),
            bound_curve=np.asarray(best.bounds[: best.iterations]),
            assignments=kept.statistics.assignments.mean(0)[: problem.count],
            details={"bounds": solutions.bound.tolist(), "statuses": statuses},
        )


@float64
@sharded
def _runs(problem: Problem, seeds: Array, *, method: Restarted, search: Search) -> vbem.Solution:
    hypotheses = problem.hypotheses(search)
    return jax.lax.map(lambda seed: method.run(problem, hypotheses, search, jax.random.wrap_key_data(seed)), seeds)


class Vbem(Restarted):
    """Variational Bayesian EM. The posterior is an even mixture of the optima that the runs find."""

    title: ClassVar[str] = "VBEM"

    average_logs: bool = setting(False, "Average the optima's log Bayes factors, not the factors themselves.")

    def m_step(self, prior: Hyperparameters, evidence: Evidence) -> Hyperparameters:
        return prior.update(evidence)

    def penalty(self, posterior: Hyperparameters, prior: Hyperparameters) -> Array:
        return posterior.kl(prior)

    def kept(self, bounds: np.ndarray) -> np.ndarray:
        # Annealing aims at the posterior, so a run that stuck far below is dropped. The others are repeated to
        # keep the count, and so the compiled shapes, the same.
        worthy = (bounds > bounds.max() - _NEGLIGIBLE_NATS) | (self.start != "annealed")
        return np.resize(np.flatnonzero(worthy), len(bounds))

    def pool(self, log_weight: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return scores.mean(1) if self.average_logs else super().pool(log_weight, scores)
