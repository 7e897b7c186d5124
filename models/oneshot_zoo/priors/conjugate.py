"""Priors on Gaussians that need only the background."""

from typing import Any

import numpy as np

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.plugin import Settings, setting
from oneshot_jax.runtime.errors import OneshotError
from oneshot_zoo.priors.blocks import BlockContext, GaussianPrior, Moments


class BackgroundCentred(GaussianPrior):
    """A part, or a class, looks like some background and varies somewhat less than the background does."""

    mean_strength: float = setting(0.5, "Pictures that the prior means are worth.", gt=0)
    extra_freedom: float = setting(50.0, "Degrees of freedom beyond the dimension.", gt=-1)
    appearance_spread: float = setting(
        0.8, "A part's or a class's covariance, as a share of the background's.", gt=0
    )
    shape_spread: float = setting(0.3, "The shape's covariance, as a share of that of random hypotheses.", gt=0)

    def block(self, context: BlockContext) -> NormalWishart:
        spread = self.shape_spread if context.name == "shape" else self.appearance_spread
        return context.moments.prior(self.mean_strength, self.extra_freedom, spread)


class Vague(GaussianPrior):
    """Nearly no opinion, on the background's scale."""

    def block(self, context: BlockContext) -> NormalWishart:
        return context.moments.prior(0.01, 2)


class Block(Settings):
    """One Normal-Wishart. What is left out is the background's."""

    mean: float | tuple[float, ...] | None = setting(None, "m: one number for all dimensions, or one for each.")
    mean_strength: float = setting(1.0, "beta.", gt=0)
    freedom: float | None = setting(None, "a. The dimension plus 2, if unset.")
    covariance: float | tuple[float, ...] | tuple[tuple[float, ...], ...] | None = setting(
        None, "B / a: a variance, a diagonal or a matrix."
    )

    def prior(self, name: str, background: Moments) -> NormalWishart:
        size = len(background.mean)
        covariance: Any = background.covariance if self.covariance is None else self.covariance
        try:
            mean = np.broadcast_to(background.mean if self.mean is None else self.mean, size)
            covariance = (
                np.reshape(covariance, (size, size)) if np.ndim(covariance) == 2 else np.eye(size) * covariance
            )
        except ValueError as error:
            raise OneshotError(f"prior.{name}: the mean and covariance must have {size} dimensions.") from error
        return NormalWishart.around(
            mean, covariance, self.mean_strength, size + 2 if self.freedom is None else self.freedom
        )


class Explicit(GaussianPrior):
    """Hyperparameters written out in the config. A Gaussian model's axes take `appearance`."""

    shape: Block = setting({}, "")
    appearance: Block = setting({}, "")
    concentration: float = setting(1.0, "lambda, of the mixing weights.", gt=0)

    def block(self, context: BlockContext) -> NormalWishart:
        name = "shape" if context.name == "shape" else "appearance"
        return getattr(self, name).prior(name, context.moments)

    def mixing_concentration(self) -> float:
        return self.concentration
