"""Bayes factors from a declaration alone.

    p(query | examples) / p(query) = Z(examples and query) / Z(examples) / Z(query)

Averaging the query's likelihood over draws of the posterior fails past a few dimensions, because no draw lies
where the query pulls it. So each pair of a class and a query gets a proposal of its own.
"""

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
from oneshot_jax.inference.quadrature import log_integral
from oneshot_jax.programs.density import Program
from oneshot_jax.programs.structure import Role
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import program_kernel

_STEPS_FOR_A_QUERY = 40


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


def _with_query(program: Program, examples: Any, approximation: Gaussian | None) -> Any:
    """From one query's codes to the terms whose integral is its predictive density, up to Z(examples)."""
    if approximation is None:
        return lambda query: program.given(jax.tree.map(lambda *own: jnp.concatenate(own), examples, query)).terms
    shared = [site.name for site in program.structure.having(Role.CONTINUOUS, local=False)]
    posterior = approximation.marginal(program.structure.rows(1, local=False))
    return lambda query: lambda point: program.given(query).terms(point, ignored=shared) + posterior(point)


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
        if is_exact:
            log_evidence = jnp.stack(
                log_integral(approximation.whitened(density.terms), density.shape, EVIDENCE_EFFORT)
            )
        proposal, rows = approximation, structure.rows(density.count + 1 if is_exact else 1)
        if rows > shared or 1 < rows <= MOST_CORRELATED:
            terms: Terms = _with_query(program, examples, None if is_exact else approximation)(
                trees.take(examples, slice(1))
            )
            own = jnp.zeros((rows - shared, structure.blocks))
            mean, scale = (
                jnp.vstack([approximation.mean[:shared], own]),
                jnp.vstack([approximation.scale[:shared], own + 1]),
            )
            proposal = fit_gaussian(terms, Gaussian.diagonal(mean, scale))
        return Posterior(examples, approximation, proposal, log_evidence)  # type: ignore[arg-type]

    return jax.vmap(one)(*classes)


@program_kernel
def log_integrals(
    program: Program, examples: Any, approximation: Gaussian | None, proposal: Gaussian, queries: Any
) -> Float[Array, "queries 2"]:
    """With their standard errors. Given an approximation, it stands for the examples."""
    terms_with, shape = _with_query(program, examples, approximation), proposal.mean.shape

    def one(query: Any) -> Array:
        terms = proposal.whitened(terms_with(trees.take(query, None)))
        if shape[0]:
            terms = fit_diagonal(terms, standard(proposal.mean), _STEPS_FOR_A_QUERY).whitened(terms)
        return jnp.stack(log_integral(terms, shape, 1))

    return jax.lax.map(one, queries)
