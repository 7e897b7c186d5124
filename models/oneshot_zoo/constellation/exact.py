"""The exact posterior: a finite mixture, with a term for every way to allocate all the pictures."""

import functools
import math
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array

from oneshot_jax.inference.summary import Budget
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import limits
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.kernels import float64, sharded
from oneshot_zoo.constellation import collapsed
from oneshot_zoo.constellation.gibbs import conditionals
from oneshot_zoo.constellation.hypotheses import Search, combinations
from oneshot_zoo.constellation.parameters import Modes
from oneshot_zoo.constellation.problem import Fit, Inference, Problem


@float64
@sharded
def _log_joints(problem: Problem, allocations: collapsed.Allocation) -> Array:
    return jax.vmap(functools.partial(collapsed.log_joint, problem))(allocations)


class Exact(Inference):
    """Enumeration. Feasible for one picture, or for two or three with few regions."""

    title: ClassVar[str] = "exact enumeration"

    modes: int = setting(5000, "Terms kept for scoring. With more than this, they are resampled by weight.", ge=1)

    def infer(self, problem: Problem, prior: Any, search: Search, budget: Budget) -> Fit:
        parts, components, counts = (
            problem.prior.parts,
            problem.prior.components,
            problem.scenes.present.sum(1),
        )
        choices = [components * math.comb(int(count), parts) for count in counts]
        limits.HYPOTHESES.check(
            min(math.prod(choices), 10**300), "Exact inference", "Set inference.kind to 'gibbs'."
        )

        def allocations(numbers: np.ndarray) -> collapsed.Allocation:
            index, component = np.divmod(np.stack(np.unravel_index(numbers, choices), 1), components)
            regions = [
                combinations(int(count), parts)[column] for count, column in zip(counts, index.T, strict=True)
            ]
            arrays: Any = component.astype(np.int32), np.stack(regions, 1)
            return collapsed.Allocation(*arrays)

        numbers = np.arange(math.prod(choices))
        log_joints = in_batches(lambda batch: _log_joints(problem, allocations(batch)), numbers, 4096)
        log_evidence = float(np.logaddexp.reduce(log_joints))
        log_weight = log_joints - log_evidence
        if len(numbers) > self.modes:
            marks = (np.arange(self.modes) + 0.5) / self.modes
            numbers, copies = np.unique(np.searchsorted(np.cumsum(np.exp(log_weight)), marks), return_counts=True)
            log_weight = np.log(copies / self.modes)
        each = in_batches(lambda batch: conditionals(problem, allocations(batch)), numbers, 512)
        return Fit(Modes(log_weight, each), log_evidence=log_evidence)
