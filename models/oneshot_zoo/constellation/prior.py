"""What a constellation prior must supply, and what it is told about the data."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.runtime.errors import OneshotError
from oneshot_zoo.constellation.parameters import Hyperparameters
from oneshot_zoo.priors.blocks import BlockContext, GaussianPrior, Moments, checked


@dataclass(frozen=True)
class PriorContext:
    shape: Moments
    """Of random hypotheses in background pictures."""
    appearance: Moments
    """Of background regions."""
    category_models: Callable[[int, int], Hyperparameters]
    """Fits up to so many known categories by maximum likelihood, on up to so many pictures each.

    The result has a leading axis of categories; read its blocks' `mean` and `covariance`.
    """
    sightings: Callable[[NormalWishart, int, int], tuple[np.ndarray, np.ndarray]] | None = None
    """As in a `BlockContext`."""

    def of(self, name: str) -> BlockContext:
        def models(categories: int, pictures: int) -> NormalWishart:
            return getattr(self.category_models(categories, pictures), name)

        return BlockContext(name, getattr(self, name), models, self.sightings if name == "appearance" else None)


class ConstellationPrior(GaussianPrior):
    """A conjugate prior that sets shape and appearance together. Any other subclasses `DeclaredPrior`."""

    @abstractmethod
    def hyperparameters(self, context: PriorContext) -> Hyperparameters:
        """Blocks without leading axes are shared by all components and parts."""

    def block(self, context: BlockContext) -> NormalWishart:
        raise OneshotError(f"The prior '{self.kind}' is for the constellation alone.")


class DeclaredPrior(ConstellationPrior):
    """A prior written in NumPyro. Its `block` carries the background's mean and covariance."""

    conjugate: ClassVar[bool] = False

    def block(self, context: BlockContext) -> NormalWishart:
        return context.moments.prior(1, 2)

    def hyperparameters(self, context: PriorContext) -> Hyperparameters:
        return _block_by_block(self, context)

    @abstractmethod
    def declare(self, name: str, block: NormalWishart) -> tuple[Any, Any]: ...


def _block_by_block(prior: GaussianPrior, context: PriorContext) -> Hyperparameters:
    shape, appearance = (prior.block(context.of(name)) for name in ("shape", "appearance"))
    return Hyperparameters(shape, appearance, Dirichlet(prior.mixing_concentration()))


def hyperparameters_of(prior: GaussianPrior, context: PriorContext, components: int, parts: int) -> Hyperparameters:
    """For every component and part."""
    given = (
        prior.hyperparameters(context) if isinstance(prior, ConstellationPrior) else _block_by_block(prior, context)
    )
    concentration = np.ones(components) * given.mixing.concentration
    if not (concentration > 0).all():
        raise OneshotError(f"The prior '{prior.kind}' is not valid: the mixing concentration must be positive.")
    return Hyperparameters(
        checked(given.shape, prior, context.of("shape"), (components,)),
        checked(given.appearance, prior, context.of("appearance"), (components, parts)),
        Dirichlet(concentration),
    )
