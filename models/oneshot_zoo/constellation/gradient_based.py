"""NUTS and SVI on the declared prior, with hypotheses summed out. They need no conjugacy."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np
lazy import numpyro

from oneshot_jax.inference.summary import PILOTS, Budget
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_zoo.constellation.hypotheses import Hypotheses, Search, weigh
from oneshot_zoo.constellation.parameters import Modes, Parameters
from oneshot_zoo.constellation.prior import ConstellationPrior
from oneshot_zoo.constellation.problem import Fit, Inference, Problem
lazy from oneshot_jax.inference.sampling import run_nuts
lazy from oneshot_jax.inference.stochastic import Optimisation, run_svi
lazy from oneshot_zoo.constellation.declaration import parameters

_MODES = 256


Data = tuple[Problem, Hypotheses]


@float64
@kernel
def _with_hypotheses(problem: Problem) -> Data:
    return problem, problem.every_hypothesis()


@functools.cache
def _summed_out(prior: ConstellationPrior) -> tuple[Callable[[Data], None], Callable[..., Any]]:
    """The declared program with each picture's component and hypothesis summed over, and its record."""

    def program(data: Data) -> None:
        densities = parameters(prior, data[0].prior).densities()
        terms = jax.vmap(lambda scene, own: weigh(densities, scene, own, Search())[1])(data[0].scenes, data[1])
        numpyro.factor("pictures", jax.nn.logsumexp(terms, (1, 2)).sum())

    def record(data: Data, sites: dict[str, Any]) -> tuple[dict[str, Any], Parameters]:
        theta = numpyro.handlers.substitute(parameters, sites)(prior, data[0].prior)
        return theta.label_free(), theta

    return program, record


_as_certain = float64(kernel(Parameters.as_certain))


def _as_modes(draws: Parameters) -> Modes:
    return Modes.evenly(_as_certain(trees.spaced(trees.merged_chains(draws), _MODES)))


class Nuts(Inference):
    """NumPyro's NUTS. On real pictures it often stays in one mode, which its R-hat then shows."""

    title: ClassVar[str] = "NUTS"
    needs_conjugacy: ClassVar[bool] = False

    pilots: int = setting(PILOTS, "Short runs from the prior, of which a chain continues the likeliest.", ge=1)

    def infer(self, problem: Problem, prior: ConstellationPrior, search: Search, budget: Budget) -> Fit:

        chains = run_nuts(*_summed_out(prior), _with_hypotheses(problem), budget, self.pilots)
        return Fit(_as_modes(chains.kept), chains.kept, chains.convergence)


class Svi(Inference):
    """Stochastic variational inference with optax: a Gaussian over the unconstrained parameters."""

    title: ClassVar[str] = "SVI"
    needs_conjugacy: ClassVar[bool] = False

    steps: int = setting(3000, "Steps of Adam.", ge=50)
    learning_rate: float = setting(0.03, "At first. It falls to nothing along a cosine.", gt=0)
    restarts: int = setting(4, "Runs from different starts. The one with the best bound is kept.", ge=1)

    def infer(self, problem: Problem, prior: ConstellationPrior, search: Search, budget: Budget) -> Fit:

        job = Optimisation(*_summed_out(prior), self.steps, self.learning_rate)
        (_, draws), log_weights, curve = run_svi(job, _with_hypotheses(problem), self.restarts, budget.seed)
        if not np.isfinite(log_weights).all():
            raise OneshotError("SVI broke down. Lower inference.learning_rate.")
        draws = trees.take(draws, None)
        return Fit(_as_modes(draws), draws, None, float(log_weights.mean()), curve, log_weights=log_weights)
