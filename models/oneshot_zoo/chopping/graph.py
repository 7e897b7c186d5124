"""Chopping's dependency graph (section 3.2), as a NumPyro program."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Float
from numpyro import distributions
from numpyro.ops.indexing import Vindex

from oneshot_zoo.chopping.predictors import Gaussians
from oneshot_zoo.priors.coin_flips import ChoppingPrior


def program(
    prior: ChoppingPrior,
    gaussians: Gaussians,
    examples: Float[np.ndarray, "examples splits"] | None,
    query: Float[np.ndarray, " splits"] | None = None,
) -> None:
    """The responses to examples of one class and, unless they come alone, to a picture that may be of another."""
    splits = jnp.arange(len(gaussians.mean))

    def response(label: Any) -> distributions.Normal:
        mean, deviation = (Vindex(jnp.asarray(moment))[splits, label] for moment in gaussians)
        return distributions.Normal(mean, deviation)

    coin = distributions.Bernoulli(prior.probability_of_label())
    with_query = query is not None or examples is None
    same = numpyro.sample("same", distributions.Bernoulli(prior.probability_of_same())) if with_query else None
    with numpyro.plate("splits", len(splits), dim=-1):
        label = numpyro.sample("label", coin)
        with numpyro.plate("examples", 1 if examples is None else len(examples), dim=-2):
            numpyro.sample("example_response", response(label), obs=examples)
        if same is not None:
            other_label = numpyro.sample("other_label", coin)
            numpyro.sample("query_response", response(jnp.where(same, label, other_label)), obs=query)
