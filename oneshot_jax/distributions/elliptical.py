"""Gaussian and Student-t densities in one form, so that code which sums over them is written once."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from oneshot_jax.distributions.small_matrices import log_diagonal, whitener

# Points of this many coordinates or fewer are whitened term by term, which beats a matrix product.
_UNROLLED = 12


class Elliptical(NamedTuple):
    """A log density, or a multiple of one, that falls with the distance from a centre. Leading axes batch."""

    centre: Any
    whitener: Any
    """Lower triangular."""
    log_peak: Any
    freedom: Any = None
    """The Student-t's degrees of freedom, or `None` for a Gaussian."""

    def squared_distance(self, points: Float[Array, "... n d"]) -> Float[Array, "... n"]:
        count, size = points.shape[-2:]
        if size != 1 and (count < 256 or not 0 < size <= _UNROLLED):
            return jnp.square((points - self.centre[..., None, :]) @ self.whitener.mT).sum(-1)
        offsets = [points.mT[..., j, :] - self.centre[..., j, None] for j in range(size)]
        rows = (sum(self.whitener[..., i, j, None] * offsets[j] for j in range(i + 1)) for i in range(size))
        return sum(jnp.square(row) for row in rows)  # type: ignore[return-value]

    def at_distance(self, squared: Float[Array, "... n"]) -> Float[Array, "... n"]:
        if self.freedom is None:
            return self.log_peak[..., None] - squared / 2
        freedom = self.freedom[..., None]
        return self.log_peak[..., None] - (freedom + self.centre.shape[-1]) / 2 * jnp.log1p(squared / freedom)

    def log_prob(self, points: Float[Array, "... n d"]) -> Float[Array, "... n"]:
        return self.at_distance(self.squared_distance(points))


def gaussian(mean: Float[Array, "... d"], covariance: Float[Array, "... d d"]) -> Elliptical:
    root = whitener(covariance)
    return Elliptical(mean, root, log_diagonal(root) - mean.shape[-1] / 2 * jnp.log(2 * jnp.pi))


def student_t(
    freedom: Float[Array, "..."], centre: Float[Array, "... d"], scale: Float[Array, "... d d"]
) -> Elliptical:
    root, size = whitener(scale), centre.shape[-1]
    constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2) - size / 2 * jnp.log(freedom * jnp.pi)
    return Elliptical(centre, root, log_diagonal(root) + constant, freedom)
