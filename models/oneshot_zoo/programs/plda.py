"""Probabilistic linear discriminant analysis, with both its covariances diagonal."""

import jax.numpy as jnp
import numpyro
from jaxtyping import Array, Float
from numpyro.distributions import Normal
from numpyro.distributions.constraints import positive


def plda(examples: Float[Array, "examples dimensions"]) -> None:
    """A class is a point, and its pictures scatter about it. Each axis has its own variance between classes."""
    own = numpyro.param("between", jnp.full(examples.shape[1], 0.5), constraint=positive)
    within = numpyro.param("within", 0.5, constraint=positive)
    # Half is spread evenly, because new classes differ along axes on which the known ones happen not to.
    mean = numpyro.sample("mean", Normal(0, ((own + own.mean()) / 2) ** 0.5).to_event(1))
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", Normal(mean, within**0.5).to_event(1), obs=examples)
