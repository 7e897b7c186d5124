"""Models that offer sufficient statistics, and so take VBEM, Gibbs and enumeration as well."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Float

from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.inference import modes
from oneshot_jax.inference.conjugate import ConjugateInference, Problem, evenly
from oneshot_jax.inference.method import Budget, Fit, Inference, Modes, Sites, named
from oneshot_jax.model import Model
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError, note
from oneshot_jax.runtime.kernels import brief, program_kernel
lazy from oneshot_jax.inference.density import DensityInference
lazy from oneshot_jax.programs.analysis import check_finite, program_of

_MODES = 256  # Draws of a method that is not conjugate, by which it scores.


@program_kernel
@brief
def _as_certain(program: Any, prior: Any, draws: Sites) -> Any:
    def one(sites: Sites) -> Any:
        return gaussian_blocks.certain(prior, program.model.conjugate_sites(program.knowledge, sites))

    return jax.vmap(one)(draws)


class ConjugateModel(Model):
    """Its posterior is a mixture of members of its prior's family, whichever method found them."""

    usual_inference: ClassVar[str] = "vbem"
    general_inference: ClassVar[str] = "importance"
    """For a prior that is not conjugate."""
    usual_judge: ClassVar[str] = "gibbs"

    @abstractmethod
    def problem(self, knowledge: Any, examples: Any) -> Problem: ...

    @abstractmethod
    def from_modes(self, modes: Modes[Any]) -> Any:
        """The posterior that `score` takes."""

    @abstractmethod
    def as_modes(self, posterior: Any) -> Modes[Any]: ...

    @abstractmethod
    def score_modes(self, knowledge: Any, posterior: Any, queries: Any) -> Float[np.ndarray, "views queries modes"]:
        """Log Bayes factors under each mode, for each equally likely view of a query, such as its mirror image."""

    def conjugate_sites(self, knowledge: Any, sites: Sites) -> Sites:
        """The means and precisions that a draw of the declared sites stands for, where a prior declares others."""
        return sites

    def label_free(self, knowledge: Any, sites: Sites) -> Sites:
        return gaussian_blocks.label_free(self.conjugate_sites(knowledge, sites))

    def has_fast_path(self) -> bool:
        return self.keeps_conjugacy() and isinstance(self.inference, ConjugateInference | None)

    def method(self) -> Inference:
        return self.inference or named(self.usual_inference if self.keeps_conjugacy() else self.general_inference)

    def check_prior(self, knowledge: Any, examples: Any) -> None:
        """For `fit`, so that a misspelt site is not found only when a class is learned."""
        if self.prior.sites:
            program_of(self, knowledge, examples)

    def score(self, knowledge: Any, posterior: Any, queries: Any) -> np.ndarray:
        scores = self.score_modes(knowledge, posterior, queries)
        if getattr(self.inference, "average_logs", False):
            views = scores.mean(-1)
        else:
            views = np.logaddexp.reduce(scores + self.as_modes(posterior).log_weight, axis=-1)
        return np.logaddexp.reduce(views) - np.log(len(views))

    def infer(self, knowledge: Any, examples: Any, budget: Budget) -> Fit:
        method, problem = self.method(), self.problem(knowledge, examples)
        if isinstance(method, ConjugateInference):
            if not self.keeps_conjugacy():
                raise OneshotError(
                    f"{method.title} needs a conjugate prior, and '{self.prior.kind}' is not conjugate"
                    f"{' with sites of its own' * bool(self.prior.sites)}. Set inference.kind to 'svi' or 'nuts'."
                )
            return method.infer(problem, budget)
        assert isinstance(method, DensityInference)
        density = program_of(self, knowledge, examples).given(examples)
        check_finite(density)
        fit = method.infer(density, budget)
        draws = trees.spaced(trees.merged_chains(fit.draws), _MODES)
        return replace(fit, modes=evenly(_as_certain(density.program, problem.prior, draws)))

    def learn(self, knowledge: Any, examples: Any, seed: int) -> Any:
        fit = self.infer(knowledge, examples, Budget(seed, self.max_seconds))
        if fit.convergence and not fit.converged:
            note(f"{fit.method} did not converge: {fit.convergence}.")
        assert fit.modes is not None
        return self.from_modes(fit.modes)

    def draw(self, knowledge: Any, posterior: Any, count: int, seed: int) -> dict[str, np.ndarray]:
        return modes.draw(self.as_modes(posterior), count, seed)

    def examined(self, knowledge: Any, examples: Any, budget: Budget) -> tuple[Any, Fit]:
        fit = self.infer(knowledge, examples, budget)
        if isinstance(self.method(), ConjugateInference):
            fit = modes.examined(fit, self.problem(knowledge, examples), budget.seed)
        assert fit.modes is not None
        return self.from_modes(fit.modes), fit
