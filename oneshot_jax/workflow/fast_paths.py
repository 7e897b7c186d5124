"""Holding a model's hand-written `learn`, `score` and `draw` to its declaration, by value."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from oneshot_jax.data.pictures import Picture
from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.inference import modes
from oneshot_jax.inference.method import Budget, Sites, named
from oneshot_jax.programs.conjugate import ConjugateModel
from oneshot_jax.programs.density import Conditioned
from oneshot_jax.programs.inferred import Inferred
from oneshot_jax.runtime.kernels import brief, float64, kernel, program_kernel
from oneshot_jax.workflow import agreement
from oneshot_jax.workflow.declared import Declared
from oneshot_jax.workflow.summary import Summary

_DRAWS = 3


@program_kernel
@brief
def _declared_log_joints(density: Conditioned, draws: Sites) -> Array:
    return jax.lax.map(
        lambda sites: density.log_likelihoods(sites).sum() + sum(density.log_priors(sites).values()), draws
    )


@float64
@kernel
@brief
def _log_priors(prior: Any, draws: Sites) -> Array:
    return jax.vmap(lambda sites: gaussian_blocks.log_prob(prior, sites))(draws)


def _check_statistics(declared: Declared, model: ConjugateModel, examples: Any, draws: Sites) -> None:
    """Its inference may be approximate, but the density that it works on must be the declared one."""
    problem = model.problem(declared.knowledge, examples)
    fast = modes.given(problem, draws)[0].sum(1) + _log_priors(problem.prior, draws)
    gaps = _declared_log_joints(declared.program.given(examples), draws) - fast
    is_lower_bound = not getattr(problem, "is_exhaustive", True)
    assert (-gaps if is_lower_bound else abs(gaps)).max() < 0.01 + 1e-5 * abs(fast).max(), (
        f"Broken promise: the sufficient statistics give the declared density. They are off by {gaps} nats."
    )


def _check_against_integration(declared: Declared, examples: Any, queries: Any) -> None:
    budget = Budget(declared.scorer.seed, declared.model.max_seconds)
    reference = Summary.of(declared.under(named("importance")), examples, budget)
    if not reference.fit.converged:
        reference = Summary.of(declared.under(named("nuts")), examples, budget)
    posterior = declared.scorer.learn(examples)
    scores, (expected, errors) = declared.scorer.raw(posterior, queries), reference.scores(queries)
    excess = np.median(abs(scores - expected) - 3 * errors - 0.002 * abs(expected))
    assert excess < 0.1, (
        "Broken promise: `learn` and `score` give the declared posterior predictive over the prior predictive. "
        f"They give {scores.round(2)}, and the declaration {expected.round(2)}."
    )
    if declared.model.defines("draw") and reference.fit.converged:
        own = Summary.of(declared, examples, budget)
        most = np.inf, reference.fit.details.get("effective_draws", np.inf)
        answer = agreement.on_parameters(
            agreement.gaps(own.comparable, reference.comparable, most), lambda gap: f"'{gap.site}'"
        )
        assert answer.holds, f"Broken promise: `learn` and `draw` give the declared posterior: {answer.text}."


def check_declaration(scorer: Scorer, examples: Sequence[Picture], queries: Sequence[Picture]) -> None:
    """Raises `AssertionError`. The queries are of the examples' class."""
    if isinstance(scorer.model, Inferred):
        return  # It has no fast path.
    declared = Declared(scorer, scorer.signals(examples))
    codes, model = declared.codes(scorer.signals(examples)), scorer.model
    draws = model.draw(scorer.knowledge, scorer.learn(codes), _DRAWS, 0) if model.defines("draw") else {}
    shapes = {site.name: (_DRAWS, *site.shape.at(len(examples))) for site in declared.structure.sites}
    assert not draws or draws.keys() & shapes.keys(), "Broken promise: `draw` names the sites that `declare` does"
    for name in draws.keys() & shapes.keys():
        assert np.shape(draws[name]) == shapes[name], f"Broken promise: draws of '{name}' have its shape"
    if isinstance(model, ConjugateModel):
        if model.keeps_conjugacy():
            _check_statistics(declared, model, codes, draws)
        if model.usual_judge == "gibbs":
            return  # Its posterior has many modes, which no Gaussian can integrate over.
    _check_against_integration(declared, codes, declared.codes(scorer.signals(queries)))
