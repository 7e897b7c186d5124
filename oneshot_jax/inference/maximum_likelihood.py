"""Maximum-likelihood EM: the constellation paper's baseline, and the source of its priors."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import jax.numpy as jnp
import numpy as np

from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import CERTAIN, NormalWishart, Statistics
from oneshot_jax.inference.conjugate import Problem
from oneshot_jax.inference.method import Budget, Fit
from oneshot_jax.inference.restarts import Restarted
from oneshot_jax.plugin import setting


class MaximumLikelihood(Restarted):
    """One point estimate. Covariances are regularised, and all but a shape's are diagonal.

    A few pictures cannot determine a full covariance, so without that this would be a straw man.
    """

    title: ClassVar[str] = "maximum likelihood"
    remedy: ClassVar[str] = "A point estimate has no spread: use 'vbem' or 'gibbs'."
    is_bayesian: ClassVar[bool] = False

    start: Literal["annealed", "random", "paper"] = setting("random", "As for VBEM.")
    max_iterations: int = setting(50, "Stop after this many iterations.", ge=1, le=10**5)
    regularisation: float = setting(2.0, "Pictures' worth of the prior's covariance added to each.", gt=0)

    def _estimate(self, prior: NormalWishart, statistics: Statistics, diagonal: bool) -> NormalWishart:
        scatter = statistics.scatter + self.regularisation * prior.covariance
        covariance = scatter / (statistics.count + self.regularisation)[..., None, None]
        covariance = covariance * jnp.eye(prior.size) if diagonal else covariance
        return NormalWishart.around(statistics.mean, covariance, CERTAIN, CERTAIN)

    def m_step(self, prior: Any, statistics: dict[str, Any]) -> Any:
        blocks = {
            name: self._estimate(block, statistics[name], diagonal=name != "shape")
            for name, block in gaussian_blocks.gaussians(prior).items()
        }
        return gaussian_blocks.replaced(
            prior, {**blocks, "mixing": Dirichlet(CERTAIN * (statistics["mixing"] + 1e-3))}
        )

    def penalty(self, posterior: Any, prior: Any) -> float:
        return 0.0

    def chosen(self, bounds: np.ndarray) -> np.ndarray:
        return np.array([bounds.argmax()])

    def infer(self, problem: Problem, budget: Budget) -> Fit:
        fit = super().infer(problem, budget)
        return replace(fit, log_evidence=None, details=fit.details | {"log_likelihood": max(fit.details["bounds"])})
