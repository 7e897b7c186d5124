"""Tempered collapsed Gibbs sampling: the reference posterior wherever a model is conjugate and has many modes."""

import functools
import operator
from typing import Any, ClassVar

import jax
import numpy as np

from oneshot_jax.inference import modes, normalisers
from oneshot_jax.inference.conjugate import Allocation, ConjugateInference, Problem, conditionals, evenly
from oneshot_jax.inference.method import Budget, Fit, LogEvidence, Sites
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
lazy from oneshot_jax.inference.chains import Sampler, run_chains
lazy from oneshot_jax.inference.tempering import ParallelTempering


class TemperedGibbs(ConjugateInference):
    """Parallel tempering over collapsed Gibbs sweeps. It crosses between modes, and gives the evidence."""

    title: ClassVar[str] = "tempered Gibbs"
    remedy: ClassVar[str] = "Raise inference.modes or inference.temperatures."

    temperatures: int = setting(16, "Replicas in each of the four chains. 1 is plain collapsed Gibbs.", ge=1)
    warm_up: int = setting(150, "Sweeps discarded, during which the powers adapt.", ge=0)
    draws: int = setting(500, "Sweeps kept from each chain at the least. More are added until convergence.", ge=8)
    modes: int = setting(128, "States kept for scoring pictures.", ge=1)

    def mcmc_kernel(self, problem: Problem) -> Any:
        """A NumPyro `MCMCKernel` over allocations. Run it under `jax.enable_x64`."""
        problem = jax.tree.map(jax.numpy.asarray, problem).prepared(exhaustive=True)
        return ParallelTempering(problem.random_allocation, problem.sweep, problem.log_joint, self.temperatures)

    def _log_evidence(
        self, problem: Problem, allocations: Allocation, log_joints: np.ndarray, powers: np.ndarray
    ) -> LogEvidence | None:
        """Whichever estimate is the more precise."""
        choices = np.dstack([own.reshape(*log_joints.shape[:2], -1) for own in allocations if own.size])
        estimates = [normalisers.by_recapture(choices, log_joints[..., -1])]
        if self.temperatures > 1:
            states = sum(np.log(problem.components * len(table)) for table in problem.choices_of_regions())
            estimates.append(normalisers.by_stepping_stones(log_joints, powers[:, -1], float(states)))
        return min(filter(None, estimates), key=lambda estimate: estimate.error, default=None)

    def infer(self, problem: Problem, budget: Budget) -> Fit:
        def sites(recorded: tuple[Any, ...]) -> tuple[Sites, Sites]:
            draws = modes.draw_from_each(conditionals(problem, recorded[0]), budget.seed)
            return draws, modes.label_free(draws) | {"log joint": recorded[1][:, -1]}

        chains = run_chains(_sampler(self), problem, sites, budget)
        allocations, log_joints, _ = chains.recorded
        return Fit(
            self.title,
            evenly(conditionals(problem, trees.spaced(trees.merged_chains(allocations), self.modes))),
            chains.draws,
            chains.convergence,
            log_evidence=self._log_evidence(problem, *chains.recorded),
            sample_stats={"lp": log_joints[..., -1]},
        )


@functools.cache
def _sampler(method: TemperedGibbs) -> Any:
    """One for equal settings, so that a second class compiles nothing."""
    record = operator.attrgetter("z", "log_joints", "powers")
    return Sampler(method.mcmc_kernel, record, method.warm_up, method.draws)
