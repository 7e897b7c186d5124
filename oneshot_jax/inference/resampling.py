"""Importance-weighted variational inference (Domke and Sheldon, 2018), with VBEM's mixture as the proposal."""

import functools
from typing import ClassVar

import jax
import numpy as np
from jaxtyping import Array

from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.inference import modes
from oneshot_jax.inference.conjugate import Allocation, Problem, conditionals, evenly
from oneshot_jax.inference.method import DRAWS, Budget, Fit, LogEvidence, Sites
from oneshot_jax.inference.restarts import Vbem
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_jax.runtime.streams import Stream

_POOLS = 4  # Each is resampled on its own, and their differences give the errors.
_ENOUGH_EFFECTIVE = 100


@float64
@kernel
def _allocations(problem: Problem, draws: Sites, seeds: Array) -> Allocation:
    """Every example's choice, given each draw of the parameters."""
    problem, numbers = problem.prepared(), jax.numpy.arange(trees.length(problem.examples))

    def given(row: tuple[Sites, Array]) -> Allocation:
        redraw = functools.partial(problem.redraw, gaussian_blocks.certain(problem.prior, row[0]))
        keys = jax.random.split(jax.random.key(row[1]), len(numbers))
        return jax.lax.map(lambda own: redraw(own[0], jax.numpy.ones(()), own[1]), (numbers, keys))

    return jax.lax.map(given, (draws, seeds))


class ResampledVbem(Vbem):
    """Draws from a broad mixture of short VBEM runs, resampled by their importance weights."""

    title: ClassVar[str] = "resampled VBEM"
    remedy: ClassVar[str] = "Raise inference.restarts and inference.proposals, or use 'gibbs'."
    annealing: ClassVar[tuple[float, ...]] = (*np.linspace(0.4, 1, 20), *[1.0] * 10)

    restarts: int = setting(256, "Runs from different starts.", ge=1)
    max_iterations: int = setting(2, "Of each. Runs that converge fall together, and cover less.", ge=1, le=10**5)
    proposals: int = setting(1000, "Draws weighed in each of four pools.", ge=2, le=10**6)
    modes: int = setting(128, "Resampled states kept for scoring pictures.", ge=1)

    def chosen(self, bounds: np.ndarray) -> np.ndarray:
        return np.arange(len(bounds))

    def infer(self, problem: Problem, budget: Budget) -> Fit:
        mixture, rng = super().infer(problem, budget).modes, Stream.IMPORTANCE_POINTS.rng(budget.seed)
        assert mixture is not None
        proposed = modes.draw(mixture, _POOLS * self.proposals, budget.seed)
        pools = modes.log_weights(problem, mixture, proposed, modes.given(problem, proposed)[0]).reshape(_POOLS, -1)
        totals = np.logaddexp.reduce(pools, 1)
        weights, bounds = np.exp(pools - totals[:, None]), totals - np.log(self.proposals)
        picks = [
            number * self.proposals + rng.choice(self.proposals, DRAWS // _POOLS, p=own / own.sum())
            for number, own in enumerate(weights)
        ]
        draws, effective = trees.take(proposed, np.concatenate(picks)), float(_POOLS**2 / (weights**2).sum())
        states = _allocations(problem, trees.spaced(draws, self.modes), rng.integers(2**62, size=self.modes))
        return Fit(
            self.title,
            evenly(conditionals(problem, states)),
            trees.take(draws, None),
            finished=effective > _ENOUGH_EFFECTIVE,
            log_evidence=LogEvidence(float(bounds.mean()), float(bounds.std(ddof=1) / _POOLS**0.5), is_bound=True),
            details={"effective_draws": effective},
        )
