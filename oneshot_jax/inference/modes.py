"""Drawing from a mixture of conjugate posteriors, and measuring it against the model."""

import functools
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from oneshot_jax.distributions import gaussian_blocks
from oneshot_jax.inference.conjugate import Problem
from oneshot_jax.inference.method import DRAWS, Fit, Modes, Sites, bound_of
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.batches import in_even_batches
from oneshot_jax.runtime.kernels import brief, float64, kernel
from oneshot_jax.runtime.streams import Stream

_BATCH = 200
_WEIGHED = 2000


def draw_from_each(each: Any, seed: int) -> Sites:
    return gaussian_blocks.sample(each, Stream.POSTERIOR_DRAWS.rng(seed, 1))


def draw(modes: Modes[Any], count: int, seed: int) -> Sites:
    weights = np.exp(modes.log_weight)
    rows = Stream.POSTERIOR_DRAWS.rng(seed).choice(len(weights), count, p=weights / weights.sum())
    return draw_from_each(trees.take(modes.each, rows), seed)


@float64
@kernel
@brief
def _label_free(draws: Sites) -> Sites:
    return jax.vmap(gaussian_blocks.label_free)(draws)


def label_free(draws: Sites) -> Sites:
    return in_even_batches(_label_free, draws, _BATCH) if "mixing" in draws else draws


@float64
@kernel
def _given(problem: Problem, draws: Sites) -> tuple[Array, Array]:
    problem = problem.prepared()
    return jax.lax.map(lambda sites: problem.expectations(gaussian_blocks.certain(problem.prior, sites))[1:], draws)


def given(problem: Problem, draws: Sites) -> tuple[np.ndarray, np.ndarray]:
    """At each draw, each example's log likelihood and the probabilities of its assignments."""
    return in_even_batches(functools.partial(_given, problem), draws, _BATCH)


@float64
@kernel
def _prior_over_posterior(prior: Any, modes: Modes[Any], draws: Sites) -> Array:
    def one(sites: Sites) -> Array:
        each = jax.vmap(lambda mode: gaussian_blocks.log_prob(mode, sites))(modes.each)
        return gaussian_blocks.log_prob(prior, sites) - jax.nn.logsumexp(modes.log_weight + each)

    return jax.lax.map(one, draws, batch_size=25)


def log_weights(problem: Problem, modes: Modes[Any], draws: Sites, log_likelihoods: np.ndarray) -> np.ndarray:
    """The log joint density less the mixture's, at each draw."""
    ratios = in_even_batches(functools.partial(_prior_over_posterior, problem.prior, modes), draws, _BATCH)
    return log_likelihoods.sum(1) + ratios


def examined(fit: Fit, problem: Problem, seed: int) -> Fit:
    """With draws and assignments. A bound becomes that of the whole mixture, which is what draws and scores use."""
    modes = fit.modes
    assert modes is not None
    draws = fit.draws or trees.take(draw(modes, DRAWS, seed), None)
    some = trees.spaced(trees.merged_chains(draws), _WEIGHED)
    log_likelihoods, assignments = given(problem, some)
    fit = replace(fit, draws=draws, assignments=assignments.mean(0))
    if fit.log_evidence is None or not fit.log_evidence.is_bound or fit.is_sampled:
        return fit
    weighed = log_weights(problem, modes, some, log_likelihoods)
    return replace(fit, log_weights=weighed, log_evidence=bound_of(weighed))
