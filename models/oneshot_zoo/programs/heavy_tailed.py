"""Classes with heavy tails."""

import numpyro
from jaxtyping import Array, Float
from numpyro.distributions import Normal, StudentT
from numpyro.distributions.constraints import interval, positive


def heavy_tailed(examples: Float[Array, "examples dimensions"]) -> None:
    """Student-t noise about a class's mean, so that a few wild numbers in a picture count for little."""
    between = numpyro.param("between", 0.7, constraint=positive)
    within = numpyro.param("within", 0.6, constraint=positive)
    freedom = numpyro.param("freedom", 6.0, constraint=interval(1, 100))
    mean = numpyro.sample("mean", Normal(0, between).expand([examples.shape[1]]).to_event(1))
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", StudentT(freedom, mean, within).to_event(1), obs=examples)
