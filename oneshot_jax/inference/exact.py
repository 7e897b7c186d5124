"""The exact posterior: a finite mixture, with a term for every way to allocate all the examples."""

import math
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array

from oneshot_jax.inference.conjugate import Allocation, ConjugateInference, Problem, conditionals
from oneshot_jax.inference.method import Budget, Fit, LogEvidence, Modes
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import limits
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.kernels import float64, sharded


@float64
@sharded
def _log_joints(problem: Problem, allocations: Allocation) -> Array:
    return jax.vmap(problem.log_joint)(allocations)


class Exact(ConjugateInference):
    """Enumeration of the discrete choices. For a constellation: one picture, or two or three with few regions."""

    title: ClassVar[str] = "exact enumeration"
    remedy: ClassVar[str] = "Raise inference.modes."

    modes: int = setting(5000, "Terms kept for scoring. With more than this, they are resampled by weight.", ge=1)

    def infer(self, problem: Problem, budget: Budget) -> Fit:
        tables = problem.choices_of_regions()
        choices = [problem.components * len(table) for table in tables]
        limits.HYPOTHESES.check(
            min(math.prod(choices), 10**300), "Exact inference", "Set inference.kind to 'gibbs'."
        )
        strides = np.cumprod([1, *choices[:0:-1]])[::-1]

        def allocations(numbers: np.ndarray) -> Allocation:
            index, component = np.divmod(numbers[:, None] // strides % choices, problem.components)
            regions = [table[column] for table, column in zip(tables, index.T, strict=True)]
            arrays: Any = component.astype(np.int32), np.stack(regions, 1)
            return Allocation(*arrays)

        numbers = np.arange(math.prod(choices))
        log_joints = in_batches(lambda batch: _log_joints(problem, allocations(batch)), numbers, 4096)
        log_evidence = float(np.logaddexp.reduce(log_joints))
        log_weight = log_joints - log_evidence
        if len(numbers) > self.modes:
            marks = (np.arange(self.modes) + 0.5) / self.modes
            numbers, copies = np.unique(np.searchsorted(np.cumsum(np.exp(log_weight)), marks), return_counts=True)
            log_weight = np.log(copies / self.modes)
        each = conditionals(problem, allocations(numbers))
        return Fit(self.title, Modes(log_weight, each), log_evidence=LogEvidence(log_evidence, 0.0))
