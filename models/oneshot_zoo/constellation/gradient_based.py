"""NUTS and SVI on the declared prior, with hypotheses summed out. They need no conjugacy."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import numpy as np

from oneshot_jax import trees
from oneshot_jax.errors import OneshotError
from oneshot_jax.inference.summary import Budget
from oneshot_jax.parallel import float64, kernel
from oneshot_jax.plugin import setting
from oneshot_zoo.constellation.hypotheses import Search, every_hypothesis, weigh
from oneshot_zoo.constellation.parameters import Modes, Parameters
from oneshot_zoo.constellation.prior import ConstellationPrior
from oneshot_zoo.constellation.problem import Fit, Inference, Problem

_MODES = 256


def summed_out(problem: Problem, prior: ConstellationPrior) -> Callable[[], None]:
    """The declared program with each picture's component and hypothesis summed over."""
    import numpyro

    from oneshot_zoo.constellation.declaration import parameters

    every = float64(kernel(jax.vmap(lambda scene: every_hypothesis(scene, problem.prior.parts))))(
        problem.scenes
    )

    def program() -> None:
        densities = parameters(prior, problem.prior).densities()
        terms = jax.vmap(lambda scene, own: weigh(densities, scene, own, Search())[1])(problem.scenes, every)
        numpyro.factor("pictures", jax.nn.logsumexp(terms, (1, 2)).sum())

    return program


def _parameters_at(problem: Problem, prior: ConstellationPrior, sites: dict[str, Any]) -> Parameters:
    import numpyro

    from oneshot_zoo.constellation.declaration import parameters

    return numpyro.handlers.substitute(parameters, sites)(prior, problem.prior)


@float64
def _as_modes(draws: Parameters) -> Modes:
    flat = jax.tree.map(lambda leaf: leaf.reshape(np.prod(leaf.shape[:2]), *leaf.shape[2:]), draws)
    spaced = np.linspace(0, trees.length(flat) - 1, _MODES, dtype=int)
    return Modes.evenly(kernel(Parameters.as_certain)(trees.take(flat, spaced)))


class Nuts(Inference):
    """NumPyro's NUTS. On real pictures it often stays in one mode, which its R-hat then shows."""

    title: ClassVar[str] = "NUTS"
    needs_conjugacy: ClassVar[bool] = False

    def infer(self, problem: Problem, prior: ConstellationPrior, search: Search, budget: Budget) -> Fit:
        from oneshot_jax.inference.sampling import run_nuts

        def record(sites: dict[str, Any]) -> tuple[dict[str, Any], Parameters]:
            theta = _parameters_at(problem, prior, sites)
            return theta.label_free(), theta

        chains = run_nuts(summed_out(problem, prior), record, budget)
        return Fit(_as_modes(chains.kept), chains.kept, chains.convergence)


class Svi(Inference):
    """Stochastic variational inference with optax: a Gaussian over the unconstrained parameters."""

    title: ClassVar[str] = "SVI"
    needs_conjugacy: ClassVar[bool] = False

    steps: int = setting(3000, "Steps of Adam.", ge=50)
    learning_rate: float = setting(0.03, "At first. It falls to nothing along a cosine.", gt=0)
    restarts: int = setting(4, "Runs from different starts. The one with the best bound is kept.", ge=1)

    @float64
    def infer(self, problem: Problem, prior: ConstellationPrior, search: Search, budget: Budget) -> Fit:
        from oneshot_jax.inference.stochastic import run_svi

        record = functools.partial(_parameters_at, problem, prior)
        program = summed_out(problem, prior)
        draws, log_weights, curve = run_svi(
            program, record, self.steps, self.learning_rate, self.restarts, budget.seed
        )
        if not np.isfinite(log_weights).all():
            raise OneshotError("SVI broke down. Lower inference.learning_rate.")
        draws = trees.take(draws, None)
        return Fit(_as_modes(draws), draws, None, float(log_weights.mean()), curve, log_weights=log_weights)
