"""A prior on Gaussians that is not conjugate."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpyro
from numpyro import distributions

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.distributions.small_matrices import inverse
from oneshot_jax.plugin import setting
from oneshot_zoo.priors.blocks import BlockContext, GaussianPrior


class Lkj(GaussianPrior):
    """LKJ correlations, half-normal scales and independent normal means, on the background's scale."""

    conjugate: ClassVar[bool] = False

    concentration: float = setting(2.0, "Above 1 favours weak correlations.", gt=0)
    scale: float = setting(0.5, "Of the half-normal, in background standard deviations.", gt=0)

    def block(self, context: BlockContext) -> NormalWishart:
        return context.moments.prior(1, 2)

    def declare(self, name: str, block: NormalWishart) -> tuple[Any, Any]:
        spread = jnp.sqrt(jnp.diagonal(block.covariance, axis1=-2, axis2=-1))
        mean = numpyro.sample(f"{name}_mean", distributions.Normal(block.mean, spread).to_event())
        scale = numpyro.sample(f"{name}_scale", distributions.HalfNormal(self.scale * spread).to_event())
        root = scale[..., None]
        if block.size > 1:
            lkj = distributions.LKJCholesky(block.size, self.concentration).expand(block.freedom.shape)
            root = root * numpyro.sample(f"{name}_correlation", lkj.to_event())
        return mean, inverse(root @ root.mT)
