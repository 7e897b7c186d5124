"""Bayes factors from a declaration alone.

    p(query | examples) / p(query) = Z(examples and query) / Z(examples) / Z(query)

Averaging the query's likelihood over draws of the posterior fails past a few dimensions, because no draw lies
where the query pulls it. So each pair of a class and a query gets a proposal of its own.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oneshot_jax.inference.density import DensityInference
from oneshot_jax.inference.gaussian_fit import (
    MOST_CORRELATED,
    Gaussian,
    Terms,
    fit_diagonal,
    fit_gaussian,
    standard,
)
from oneshot_jax.inference.importance import EVIDENCE_EFFORT
from oneshot_jax.inference.method import Sites
from oneshot_jax.inference.quadrature import log_integral
from oneshot_jax.programs.density import Choice, Program
from oneshot_jax.programs.structure import Role, Structure
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import program_kernel

_STEPS_FOR_A_QUERY, _MOST_STRATA = 40, 32


class Posterior[Codes](NamedTuple):
    examples: Codes
    approximation: Gaussian
    """Over the unconstrained latents."""
    proposal: Gaussian
    """The same with one more example. Each query's is fitted from it, in its coordinates."""
    log_evidence: Float[np.ndarray, " 2"]
    """And its standard error. Zeros where the approximation stands for the posterior."""
    points: np.ndarray | None = None
    """A sampler's draws."""


def integrates_exactly(program: Program, method: DensityInference) -> bool:
    """A Gaussian says nothing of a discrete site that the examples share, so then the examples must."""
    return method.is_exact or bool(program.structure.having(Role.DISCRETE, local=False))


def _strata(structure: Structure) -> dict[str, np.ndarray]:
    """Every combination of the class's discrete choices and a query's own, if there are few.

    Each may pull the posterior to another mode, as a mixture's components do, so each gets its own proposal.
    """
    sites = structure.having(Role.DISCRETE)
    is_simple = sites and all(math.prod(site.shape.at(1)) == 1 for site in sites)
    if not is_simple or math.prod(counts := [site.choices for site in sites]) > _MOST_STRATA:
        return {}
    return {site.name: own.ravel() for site, own in zip(sites, np.indices(counts), strict=True)}


def _with_query(program: Program, examples: Any, approximation: Gaussian | None) -> Callable[[Any, Sites], Terms]:
    """From one query's codes, and any of its choices, to terms whose integral is its density times Z(examples)."""
    structure, earlier = program.structure, program.given(examples)
    names = [site.name for site in structure.having(Role.CONTINUOUS, Role.DISCRETE, local=False)]
    shared = structure.rows(1, local=False)
    marginal = None if approximation is None else approximation.marginal(shared)  # Once for all queries.

    def terms(query: Any, choices: Sites) -> Terms:
        if marginal is not None:
            before, rows = marginal, shared
        elif _strata(structure) and earlier.count:
            of_class = {name: choice for name, choice in choices.items() if name in names}
            before, rows = functools.partial(earlier.terms, fixed=of_class), earlier.shape[0]
        else:
            together = program.given(jax.tree.map(lambda *own: jnp.concatenate(own), examples, query))
            return functools.partial(together.terms, fixed=choices)
        alone = program.given(query)
        return lambda point: (
            before(point[:rows]) + alone.terms(jnp.vstack([point[:shared], point[rows:]]), names, choices)
        )

    return terms


def _integrator(
    program: Program, examples: Any, approximation: Gaussian | None, proposal: Gaussian
) -> Callable[[Any], Array]:
    """From one query to its log integral and the standard error."""
    terms_with, shape = _with_query(program, examples, approximation), proposal.mean.shape

    def one(query: Any, places: Sites) -> Array:
        choices = {name: Choice(place) for name, place in places.items()}
        terms = proposal.whitened(terms_with(trees.take(query, None), choices))
        if shape[0]:
            terms = fit_diagonal(terms, standard(proposal.mean), _STEPS_FOR_A_QUERY).whitened(terms)
        return jnp.stack(log_integral(terms, shape, 1))

    def of_query(query: Any) -> Array:
        if not (strata := _strata(program.structure)):
            return one(query, {})
        values, errors = jax.lax.map(functools.partial(one, query), strata).T
        shares = jax.nn.softmax(values)
        return jnp.stack([jax.nn.logsumexp(values), jnp.linalg.norm(jnp.where(shares > 0, shares * errors, 0))])

    return of_query


@program_kernel
def learn(
    program: Program, classes: tuple[Any, Gaussian], seed: Array, *, method: DensityInference
) -> Posterior[Any]:
    """The posteriors of classes that have equal numbers of examples, side by side, each from its own start."""
    structure, is_exact = program.structure, integrates_exactly(program, method)
    shared = structure.rows(1, local=False)

    def one(examples: Any, start: Gaussian) -> Posterior[Any]:
        density, log_evidence = program.given(examples), jnp.zeros(2)
        approximation = method.approximate(density, start, jax.random.key(seed))[0] if len(start.mean) else start
        if is_exact and _strata(structure):
            # As a query is, so that the two count the same modes.
            log_evidence = _integrator(program, trees.take(examples, slice(-1)), None, approximation)(
                trees.take(examples, -1)
            )
        elif is_exact:
            log_evidence = jnp.stack(
                log_integral(approximation.whitened(density.terms), density.shape, EVIDENCE_EFFORT)
            )
        proposal, rows = approximation, structure.rows(density.count + 1 if is_exact else 1)
        if rows > shared or 1 < rows <= MOST_CORRELATED:
            terms: Terms = _with_query(program, examples, None if is_exact else approximation)(
                trees.take(examples, slice(1)), {}
            )
            own = jnp.zeros((rows - shared, structure.blocks))
            mean, scale = (
                jnp.vstack([approximation.mean[:shared], own]),
                jnp.vstack([approximation.scale[:shared], own + 1]),
            )
            proposal = fit_gaussian(terms, Gaussian.diagonal(mean, scale))
        return Posterior(examples, approximation, proposal, log_evidence)

    return jax.vmap(one)(*classes)


@program_kernel
def log_integrals(
    program: Program, examples: Any, approximation: Gaussian | None, proposal: Gaussian, queries: Any
) -> Float[Array, "queries 2"]:
    """With their standard errors. Given an approximation, it stands for the examples."""
    return jax.lax.map(_integrator(program, examples, approximation, proposal), queries)
