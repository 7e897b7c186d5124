"""Tempered collapsed Gibbs sampling: the reference posterior wherever a model is conjugate and has many modes."""

import functools
from typing import Any, ClassVar

import jax
import numpy as np

from oneshot_jax.inference import modes
from oneshot_jax.inference.conjugate import Allocation, ConjugateInference, Problem, conditionals, evenly
from oneshot_jax.inference.method import Budget, Fit, LogEvidence, Sites
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
lazy from oneshot_jax.inference.chains import Sampler, run_chains
lazy from oneshot_jax.inference.tempering import ParallelTempering, stepping_stones

_BATCHES = 5  # Of each chain, whose estimates of the evidence give its error.


class TemperedGibbs(ConjugateInference):
    """Parallel tempering over collapsed Gibbs sweeps. It crosses between modes, and gives the evidence."""

    title: ClassVar[str] = "tempered Gibbs"
    remedy: ClassVar[str] = "Raise inference.modes or inference.temperatures."

    temperatures: int = setting(16, "Replicas in each of the four chains. 1 is plain collapsed Gibbs.", ge=1)
    warm_up: int = setting(150, "Sweeps discarded.", ge=0)
    draws: int = setting(500, "Sweeps kept from each chain at the least. More are added until convergence.", ge=8)
    modes: int = setting(128, "States kept for scoring pictures.", ge=1)

    def powers(self) -> np.ndarray:
        """Three quarters of them lie below a half, where the modes part."""
        if self.temperatures == 1:
            return np.ones(1)
        return np.interp(
            np.linspace(0, 15, self.temperatures), [0, 11, 12, 13, 14, 15], [0, 0.5, 0.58, 0.68, 0.82, 1]
        )

    def mcmc_kernel(self, problem: Problem) -> Any:
        """A NumPyro `MCMCKernel` over allocations. Run it under `jax.enable_x64`."""
        problem = jax.tree.map(jax.numpy.asarray, problem).prepared(exhaustive=True)
        return ParallelTempering(problem.random_allocation, problem.sweep, problem.log_joint, self.powers())

    def _log_evidence(self, problem: Problem, log_joints: np.ndarray) -> LogEvidence:
        # At power 0 every allocation weighs 1.
        start = sum(np.log(problem.components * len(table)) for table in problem.choices_of_regions())
        batches = [
            stepping_stones(run, self.powers()) for own in log_joints for run in np.array_split(own, _BATCHES)
        ]
        error = np.std(batches, ddof=1) / len(batches) ** 0.5
        return LogEvidence(float(start) + stepping_stones(log_joints, self.powers()), float(error))

    def infer(self, problem: Problem, budget: Budget) -> Fit:
        def sites(recorded: tuple[Allocation, np.ndarray]) -> tuple[Sites, Sites]:
            draws = modes.draw_from_each(conditionals(problem, recorded[0]), budget.seed)
            return draws, modes.label_free(draws) | {"log joint": recorded[1][:, -1]}

        chains = run_chains(_sampler(self), problem, sites, budget)
        allocations, log_joints = chains.recorded
        return Fit(
            self.title,
            evenly(conditionals(problem, trees.spaced(trees.merged_chains(allocations), self.modes))),
            chains.draws,
            chains.convergence,
            log_evidence=self._log_evidence(problem, log_joints) if self.temperatures > 1 else None,
            sample_stats={"lp": log_joints[..., -1]},
        )


@functools.cache
def _sampler(method: TemperedGibbs) -> Any:
    """One for equal settings, so that a second class compiles nothing."""
    return Sampler(method.mcmc_kernel, lambda state: (state.z, state.log_joints), method.warm_up, method.draws)
