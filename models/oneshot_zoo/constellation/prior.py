"""What a constellation prior must supply, and what it is told about the data."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.model import Prior
from oneshot_jax.runtime.errors import OneshotError
from oneshot_zoo.constellation.parameters import Hyperparameters


class Moments(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray

    def prior(self, mean_strength: float, extra_freedom: float, spread: float = 1.0) -> NormalWishart:
        """Centred here, expecting `spread` times this covariance, with freedom of the dimension plus `extra`."""
        return NormalWishart.around(
            self.mean, spread * self.covariance, mean_strength, len(self.mean) + extra_freedom
        )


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


class ConstellationPrior(Prior):
    """A conjugate prior defines `hyperparameters`. Any other subclasses `DeclaredPrior`."""

    conjugate: ClassVar[bool] = True

    @abstractmethod
    def hyperparameters(self, context: PriorContext) -> Hyperparameters:
        """Blocks without leading axes are shared by all components and parts."""

    def declare(self, name: str, block: NormalWishart) -> tuple[Any, Any]:
        """Sample the means and precisions of the block 'shape' or 'appearance' with NumPyro."""
        return block.declare(name)


class DeclaredPrior(ConstellationPrior):
    """A prior written in NumPyro, for NUTS and SVI. Its `block` carries the background's mean and covariance."""

    conjugate: ClassVar[bool] = False

    def hyperparameters(self, context: PriorContext) -> Hyperparameters:
        return Hyperparameters(context.shape.prior(1, 2), context.appearance.prior(1, 2))

    @abstractmethod
    def declare(self, name: str, block: NormalWishart) -> tuple[Any, Any]: ...


def checked(prior: ConstellationPrior, context: PriorContext, components: int, parts: int) -> Hyperparameters:
    """The prior's hyperparameters, for every component and part. NumPyro would accept invalid ones silently."""
    given = prior.hyperparameters(context)

    def block(name: str, leading: tuple[int, ...]) -> NormalWishart:
        size, fault = len(getattr(context, name).mean), f"The prior '{prior.kind}' is not valid: {name}"
        try:
            full = NormalWishart._make(
                np.broadcast_to(np.asarray(leaf, float), (*leading, *own)).copy()
                for leaf, own in zip(getattr(given, name), [(size,), (), (), (size, size)], strict=True)
            )
        except ValueError as error:
            raise OneshotError(f"{fault} has {size} dimensions ({error}).") from error
        if not all(np.isfinite(leaf).all() for leaf in full) or (full.mean_strength <= 0).any():
            raise OneshotError(f"{fault} needs finite numbers and a positive mean_strength.")
        if (full.freedom <= size - 1).any():
            raise OneshotError(f"{fault} needs more than {size - 1} degrees of freedom.")
        if not np.allclose(full.rate, full.rate.mT) or (np.linalg.eigvalsh(full.rate) <= 0).any():
            raise OneshotError(f"{fault} needs a symmetric, positive definite covariance.")
        return full

    concentration = np.ones(components) * given.mixing.concentration
    if not (concentration > 0).all():
        raise OneshotError(f"The prior '{prior.kind}' is not valid: the mixing concentration must be positive.")
    return Hyperparameters(
        block("shape", (components,)), block("appearance", (components, parts)), Dirichlet(concentration)
    )
