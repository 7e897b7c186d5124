"""A whole model: class means scatter around one centre, and pictures around their class's mean."""

import numpyro
from numpyro.distributions import Normal, constraints


def spherical(examples):
    """Round Gaussian classes of one size."""
    between = numpyro.param("between", 1.0, constraint=constraints.positive)
    within = numpyro.param("within", 1.0, constraint=constraints.positive)
    mean = numpyro.sample("mean", Normal(0, between).expand([examples.shape[1]]).to_event(1))
    with numpyro.plate("examples", len(examples)):
        numpyro.sample("example", Normal(mean, within).to_event(1), obs=examples)
