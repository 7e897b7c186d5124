"""Chopping's dependency graph (section 3.2), as a NumPyro program."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Float
from numpyro import distributions
from numpyro.contrib.funsor import config_enumerate, enum, infer_discrete, log_density
from numpyro.ops.indexing import Vindex

from oneshot_jax.inference.sampling import convergence
from oneshot_jax.inference.summary import DRAWS, Summary
from oneshot_jax.runtime.kernels import float64
from oneshot_zoo.chopping.predictors import Gaussians
from oneshot_zoo.priors.coin_flips import ChoppingPrior

_PLATES = 2


def program(
    prior: ChoppingPrior,
    gaussians: Gaussians,
    examples: Float[np.ndarray, "examples splits"] | None,
    query: Float[np.ndarray, " splits"] | None = None,
    with_query: bool = True,
) -> None:
    """The responses to examples of one class and, `with_query`, to a picture that may be of another."""
    splits = jnp.arange(len(gaussians.mean))

    def response(label: Any) -> distributions.Normal:
        mean, deviation = (Vindex(jnp.asarray(moment))[splits, label] for moment in gaussians)
        return distributions.Normal(mean, deviation)

    coin = distributions.Bernoulli(prior.probability_of_label())
    same = numpyro.sample("same", distributions.Bernoulli(prior.probability_of_same())) if with_query else None
    with numpyro.plate("splits", len(splits), dim=-1):
        label = numpyro.sample("label", coin)
        with numpyro.plate("examples", 1 if examples is None else len(examples), dim=-2):
            numpyro.sample("example_response", response(label), obs=examples)
        if same is not None:
            other_label = numpyro.sample("other_label", coin)
            numpyro.sample("query_response", response(jnp.where(same, label, other_label)), obs=query)


@float64
def enumerated_log_bayes_factors(prior: ChoppingPrior, gaussians: Gaussians, examples: Any, queries: Any) -> Any:
    """What equation 2 must equal: the graph with every label summed out by NumPyro."""
    gaussians, examples, queries = jax.tree.map(lambda x: np.asarray(x, float), (gaussians, examples, queries))

    def log_joint(query: Any, same: int) -> Any:
        given = numpyro.handlers.condition(program, {"same": jnp.asarray(same)})
        summed = enum(config_enumerate(given), first_available_dim=-_PLATES - 1)
        return log_density(summed, (prior, gaussians, examples, query), {}, {})[0]

    log_odds = np.log(prior.probability_of_same()) - np.log1p(-prior.probability_of_same())
    return jax.jit(jax.vmap(lambda query: log_joint(query, 1) - log_joint(query, 0) - log_odds))(queries)


def summarise(prior: ChoppingPrior, gaussians: Gaussians, examples: Any, seed: int) -> Summary:
    def draw(key: Any) -> Any:
        posterior = infer_discrete(config_enumerate(program), first_available_dim=-_PLATES - 1, rng_key=key)
        trace = numpyro.handlers.trace(posterior).get_trace(prior, gaussians, examples, with_query=False)
        return trace["label"]["value"].ravel()

    labels = float64(lambda: jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(seed), DRAWS)))()
    draws = {"label": labels.reshape(4, DRAWS // 4, -1).astype(float)}
    return Summary(
        "enumeration in NumPyro",
        draws,
        convergence({"share_of_ones": draws["label"].mean(-1)}),
        lambda queries: enumerated_log_bayes_factors(prior, gaussians, examples, queries),
    )
