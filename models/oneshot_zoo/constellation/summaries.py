"""A constellation posterior in the form that comparisons read."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from oneshot_jax.inference.summary import DRAWS, Summary
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_batches
from oneshot_jax.runtime.kernels import float64, kernel
from oneshot_zoo.constellation.hypotheses import Search
from oneshot_zoo.constellation.parameters import Hyperparameters, Modes, Parameters
from oneshot_zoo.constellation.problem import Fit, Problem, expectations

_BATCH = 500


@float64
@kernel
def _sample(rows: tuple[Hyperparameters, Array]) -> Parameters:
    return jax.vmap(lambda mode, seed: mode.sample(jax.random.key(seed)))(*rows)


def draw_parameters(modes: Modes, count: int, seed: int) -> Parameters:
    rng, weights = np.random.default_rng(seed), np.exp(modes.log_weight)
    rows = rng.choice(len(weights), count, p=weights / weights.sum()), rng.integers(2**62, size=count)
    return in_batches(lambda rows: _sample((trees.take(modes.each, rows[0]), rows[1])), rows, _BATCH)


@float64
@kernel
def _label_free(draws: Parameters) -> dict[str, Array]:
    return jax.vmap(Parameters.label_free)(draws)


def label_free(draws: Parameters) -> dict[str, np.ndarray]:
    return in_batches(_label_free, draws, _BATCH)


@float64
@kernel
def _given(problem: Problem, draws: Parameters, *, search: Search) -> tuple[Array, Array]:
    """At each draw, the log likelihood of the examples, and the probabilities of their assignments."""
    hypotheses = problem.hypotheses(search)
    return jax.lax.map(lambda theta: expectations(theta.densities(), problem, hypotheses, search)[1:], draws)


@float64
@kernel
def _prior_over_posterior(prior: Hyperparameters, modes: Modes, draws: Parameters) -> Array:
    def one(theta: Parameters) -> Array:
        each = jax.vmap(lambda mode: mode.log_prob(theta))(modes.each)
        return prior.log_prob(theta) - jax.nn.logsumexp(modes.log_weight + each)

    return jax.lax.map(one, draws)


def summarise(
    fit: Fit, title: str, problem: Problem, search: Search, seed: int, score: Callable[[Any], np.ndarray]
) -> Summary:
    draws = fit.draws or trees.take(draw_parameters(fit.modes, DRAWS, seed), None)
    chains, length = draws.mixing.shape[:2]
    flat = trees.merged_chains(draws)
    some = trees.spaced(flat, 4 * _BATCH)
    log_likelihood, assignments = in_batches(functools.partial(_given, problem, search=search), some, _BATCH)
    log_weights = fit.log_weights
    if log_weights is None and fit.bound_curve is not None:
        log_weights = log_likelihood + _prior_over_posterior(problem.prior, fit.modes, some)
    return Summary(
        title,
        {name: block.reshape(chains, length, *block.shape[1:]) for name, block in label_free(flat).items()},
        fit.convergence,
        score,
        fit.log_evidence,
        fit.bound_curve,
        assignments.mean(0) if fit.assignments is None else fit.assignments,
        log_weights,
        fit.details,
    )
