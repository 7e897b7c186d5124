"""Tempered collapsed Gibbs sampling: the reference posterior on real pictures."""

import functools
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array

from oneshot_jax.inference.summary import Budget
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_zoo.constellation import collapsed
from oneshot_zoo.constellation.hypotheses import Search, log_count
from oneshot_zoo.constellation.parameters import Hyperparameters, Modes
from oneshot_zoo.constellation.problem import Fit, Inference, Problem
lazy from oneshot_jax.inference.sampling import Sampler, run_chains
lazy from oneshot_jax.inference.tempering import ParallelTempering, stepping_stones


@float64
@kernel
def conditionals(problem: Problem, allocations: collapsed.Allocation) -> Hyperparameters:
    return jax.vmap(functools.partial(collapsed.conditional, problem))(allocations)


@float64
@kernel
def _log_allocations(problem: Problem) -> Array:
    """The normaliser at power 0, where every valid allocation weighs 1."""
    counts = jax.vmap(lambda scene: log_count(scene, problem.prior.parts))(problem.scenes)
    return (counts + np.log(problem.prior.components)).sum()


class TemperedGibbs(Inference):
    """Parallel tempering over collapsed Gibbs sweeps. It crosses between modes, and gives the evidence."""

    title: ClassVar[str] = "tempered Gibbs"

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

        problem = jax.tree.map(jax.numpy.asarray, problem)
        return ParallelTempering(
            functools.partial(collapsed.random_allocation, problem),
            functools.partial(collapsed.sweep, problem, problem.every_hypothesis(), Search()),
            functools.partial(collapsed.log_joint, problem),
            self.powers(),
        )

    def infer(self, problem: Problem, prior: Any, search: Search, budget: Budget) -> Fit:

        chains = run_chains(_sampler(self), problem, budget)
        draws, allocations, log_joints = chains.kept
        log_evidence = float(_log_allocations(problem)) + stepping_stones(log_joints, self.powers())
        return Fit(
            Modes.evenly(conditionals(problem, trees.spaced(trees.merged_chains(allocations), self.modes))),
            draws,
            chains.convergence,
            log_evidence if self.temperatures > 1 else None,
        )


@functools.cache
def _sampler(method: TemperedGibbs) -> Any:
    """One for equal settings, so that a second category compiles nothing."""

    return Sampler(method.mcmc_kernel, _record, method.warm_up, method.draws)


def _record(problem: Problem, state: Any) -> tuple[dict[str, Array], Any]:
    theta = collapsed.conditional(problem, state.z).sample(jax.random.fold_in(state.rng_key, 2**30))
    return theta.label_free() | {"log_joint": state.log_joints[-1]}, (theta, state.z, state.log_joints)
