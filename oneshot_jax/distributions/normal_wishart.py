"""The conjugate prior of a Gaussian's mean and precision. Equation numbers are the constellation paper's."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, gammaln
from jaxtyping import Array, Float
lazy import numpyro
lazy from numpyro import distributions

from oneshot_jax.distributions.elliptical import Elliptical, gaussian, student_t
from oneshot_jax.distributions.small_matrices import log_determinant, outer, whitener

CERTAIN = 1e8
"""A number of observations that leaves no doubt, in float64."""


class Statistics(NamedTuple):
    """Equations 24 to 26. Centred, so that an offset in the data costs no precision."""

    count: Any
    mean: Any
    scatter: Any

    @classmethod
    def of(cls, points: Float[Array, "... n d"], weights: Float[Array, "... n"]) -> Statistics:
        count = weights.sum(-1)
        # Points along the last axis, which is the long one, so that the arithmetic vectorises.
        columns, weights = points.mT, weights[..., None, :]
        mean = (weights @ points)[..., 0, :] / jnp.maximum(count, 1e-30)[..., None]
        centred = columns - mean[..., None]
        return cls(count, mean, jnp.einsum("...in,...jn->...ij", centred * weights, centred))

    def pooled(self) -> Statistics:
        """Merge along the first axis."""
        between = Statistics.of(jnp.moveaxis(self.mean, 0, -2), jnp.moveaxis(self.count, 0, -1))
        return between._replace(scatter=between.scatter + self.scatter.sum(0))


class NormalWishart(NamedTuple):
    """Precision ~ Wishart(freedom, rate), and mean ~ Normal(mean, mean_strength x precision).

    Leading axes batch.
    """

    mean: Any
    """m."""
    mean_strength: Any
    """beta: how many observations the mean is worth."""
    freedom: Any
    """a, which must exceed the dimension less one."""
    rate: Any
    """B, the inverse of the Wishart's scale."""

    @classmethod
    def around(cls, mean: Any, covariance: Any, mean_strength: Any, freedom: Any) -> NormalWishart:
        """The one whose expected precision is the inverse of `covariance`. Numbers are broadcast."""
        arrays = jnp if isinstance(mean, jax.Array) else np
        ones = arrays.ones(arrays.shape(mean)[:-1])
        return cls(mean, mean_strength * ones, freedom * ones, (freedom * ones)[..., None, None] * covariance)

    @property
    def size(self) -> int:
        return self.mean.shape[-1]

    @property
    def covariance(self) -> Any:
        """The inverse of the expected precision (equation 18)."""
        return self.rate / self.freedom[..., None, None]

    def update(self, statistics: Statistics) -> NormalWishart:
        """Equations 27 to 29."""
        count, shift = statistics.count, statistics.mean - self.mean
        strength = self.mean_strength + count
        pull = (self.mean_strength * count / strength)[..., None, None] * outer(shift)
        mean = self.mean + (count / strength)[..., None] * shift
        return NormalWishart(mean, strength, self.freedom + count, self.rate + statistics.scatter + pull)

    def _halves(self) -> Float[Array, "... d"]:
        return (self.freedom[..., None] - jnp.arange(self.size)) / 2

    def _jensen_gap(self) -> Float[Array, "..."]:
        """The expected log determinant of the precision (equation 17) less that of its expectation."""
        return digamma(self._halves()).sum(-1) + self.size * jnp.log(2 / self.freedom)

    def expected_log_density(self) -> Elliptical:
        """The Gaussian's log density averaged over this distribution: equation 16, with its constant."""
        density = gaussian(self.mean, self.covariance)
        return density._replace(
            log_peak=density.log_peak + (self._jensen_gap() - self.size / self.mean_strength) / 2
        )

    def predictive(self) -> Elliptical:
        """The Student-t density of a new point (section 2.1.4)."""
        freedom = self.freedom + 1 - self.size
        widening = (self.mean_strength + 1) / (self.mean_strength * freedom)
        return student_t(freedom, self.mean, widening[..., None, None] * self.rate)

    def log_normaliser(self) -> Float[Array, "..."]:
        """Up to a constant of the dimension."""
        volume = self.freedom * (self.size * jnp.log(2) - log_determinant(self.rate))
        return gammaln(self._halves()).sum(-1) + (volume - self.size * jnp.log(self.mean_strength)) / 2

    def log_evidence(self, statistics: Statistics) -> Float[Array, "..."]:
        """The log density of the points, with the mean and precision integrated out."""
        gained = self.update(statistics).log_normaliser() - self.log_normaliser()
        return gained - statistics.count * self.size / 2 * jnp.log(2 * jnp.pi)

    def kl(self, other: "NormalWishart") -> Float[Array, "..."]:
        root = whitener(self.covariance)
        spread = other.rate + other.mean_strength[..., None, None] * outer(self.mean - other.mean)
        trace = ((root @ spread) * root).sum((-2, -1))
        expected_log_determinant = self._jensen_gap() - log_determinant(self.covariance)
        return (
            other.log_normaliser()
            - self.log_normaliser()
            + (self.freedom - other.freedom) * expected_log_determinant / 2
            + (trace + self.size * (other.mean_strength / self.mean_strength - 1 - self.freedom)) / 2
        )

    def log_prob(self, mean: Float[Array, "... d"], precision: Float[Array, "... d d"]) -> Float[Array, "..."]:
        spread = self.rate + self.mean_strength[..., None, None] * outer(mean - self.mean)
        constant = self.size / 2 * jnp.log(2 * jnp.pi) + self.size * (self.size - 1) / 4 * jnp.log(jnp.pi)
        exponent = (self.freedom - self.size) * log_determinant(precision) - (spread * precision).sum((-2, -1))
        return exponent / 2 - self.log_normaliser() - constant

    def sample(self, rng: np.random.Generator) -> tuple[Float[np.ndarray, "... d"], Float[np.ndarray, "... d d"]]:
        """A mean and a precision, by Bartlett's decomposition. JAX's gamma sampler takes seconds to compile."""
        mean, strength, freedom, rate = (np.asarray(leaf, float) for leaf in self)
        squares = rng.chisquare(freedom[..., None] - np.arange(self.size), mean.shape)
        noise = rng.standard_normal(mean.shape) / np.sqrt(strength)[..., None]
        if self.size == 1:  # LAPACK would be called for every number.
            precision = squares / rate[..., 0]
            return mean + noise / np.sqrt(precision), precision[..., None]
        lower = np.tril(rng.standard_normal(rate.shape), -1) + np.sqrt(squares)[..., None] * np.eye(self.size)
        root = np.linalg.solve(np.linalg.cholesky(rate).mT, lower)
        return mean + np.linalg.solve(root.mT, noise[..., None])[..., 0], root @ root.mT

    def declare(self, name: str) -> tuple[Float[Array, "... d"], Float[Array, "... d d"]]:
        """The NumPyro sites `name_precision` and `name_mean`, returned as mean and precision."""
        freedom, rate, strength = (jnp.asarray(leaf) for leaf in (self.freedom, self.rate, self.mean_strength))
        if self.size == 1:
            # The same distributions, entry by entry, so that inference can see that the entries are independent.
            gamma = distributions.Gamma(freedom[..., None, None] / 2, rate / 2)
            precision = numpyro.sample(f"{name}_precision", gamma.to_event())
            normal = distributions.Normal(self.mean, (strength[..., None] * precision[..., 0]) ** -0.5)
        else:
            precision = numpyro.sample(
                f"{name}_precision", distributions.Wishart(freedom, rate_matrix=rate).to_event()
            )
            root = whitener(strength[..., None, None] * precision[..., ::-1, ::-1])[..., ::-1, ::-1].mT
            normal = distributions.MultivariateNormal(self.mean, scale_tril=root)
        return numpyro.sample(f"{name}_mean", normal.to_event()), precision
