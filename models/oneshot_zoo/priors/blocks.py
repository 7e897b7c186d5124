"""Priors on the mean and precision of a Gaussian: a Gaussian class, or a constellation's shape or appearance."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.model import Prior
from oneshot_jax.runtime.errors import OneshotError


class Moments(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray

    def prior(self, mean_strength: float, extra_freedom: float, spread: float = 1.0) -> NormalWishart:
        """Centred here, expecting `spread` times this covariance, with freedom of the dimension plus `extra`."""
        return NormalWishart.around(
            self.mean, spread * self.covariance, mean_strength, len(self.mean) + extra_freedom
        )


class BlockContext(NamedTuple):
    name: str
    """'shape' or 'appearance' in a constellation. 'class' in a Gaussian model, where it is any one axis."""
    moments: Moments
    """Of the background."""
    category_models: Callable[[int, int], NormalWishart]
    """Fits up to so many known categories by maximum likelihood, on up to so many pictures each."""
    sightings: Callable[[NormalWishart, int, int], tuple[np.ndarray, np.ndarray]] | None = None
    """Only of a part's appearance: rows as taught by one picture, and as then found in another of its category.

    It takes the prior to find them under, and the most categories and pictures of each.
    """


class GaussianPrior(Prior):
    """A conjugate prior defines `block`. Any other also defines `declare`, and sets `conjugate` to false."""

    @abstractmethod
    def block(self, context: BlockContext) -> NormalWishart:
        """Without leading axes, it is shared by all components, parts and axes."""

    def mixing_concentration(self) -> float:
        return 1.0

    def declare(self, name: str, block: NormalWishart) -> tuple[Any, Any]:
        """Sample a block's means and precisions with NumPyro."""
        return block.declare(name)


def checked(given: NormalWishart, prior: Prior, context: BlockContext, leading: tuple[int, ...]) -> NormalWishart:
    """With these leading axes. NumPyro would accept an invalid one silently."""
    size, fault = len(context.moments.mean), f"The prior '{prior.kind}' is not valid: {context.name}"
    try:
        full = NormalWishart._make(
            np.broadcast_to(np.asarray(leaf, float), (*leading, *own)).copy()
            for leaf, own in zip(given, [(size,), (), (), (size, size)], strict=True)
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
