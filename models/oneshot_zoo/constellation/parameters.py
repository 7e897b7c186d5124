"""Distributions over a category's parameters (section 2.1.3, equations 5 and 10)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.elliptical import Elliptical
from oneshot_jax.distributions.normal_wishart import NormalWishart


class Densities(NamedTuple):
    """What a hypothesis is weighed by."""

    log_weight: Float[Array, " components"]
    shape: Elliptical
    """By component."""
    appearance: Elliptical
    """By component and part."""


class Hyperparameters(NamedTuple):
    """A prior or a posterior: Dirichlet x Normal-Wisharts."""

    shape: NormalWishart
    """Of the other parts' positions relative to the leftmost, in units of its radius."""
    appearance: NormalWishart
    mixing: Dirichlet = Dirichlet(1.0)

    @property
    def parts(self) -> int:
        return self.appearance.mean.shape[-2]

    @property
    def components(self) -> int:
        return self.appearance.mean.shape[-3]

    def expected(self) -> Densities:
        """For the E-step (equation 14)."""
        shape, appearance = self.shape.expected_log_density(), self.appearance.expected_log_density()
        return Densities(self.mixing.expected_log(), shape, appearance)

    def predictive(self) -> Densities:
        """For a new picture (section 2.1.4)."""
        return Densities(jnp.log(self.mixing.predictive()), self.shape.predictive(), self.appearance.predictive())

    def without_part(self, part: Any) -> Hyperparameters:
        """The marginal over all parts but one, which may not be the leftmost."""
        others = jnp.arange(self.parts - 1) + (jnp.arange(self.parts - 1) >= part)
        axes = (2 * others[1:, None] - 2 + jnp.arange(2)).ravel()
        mean, strength, freedom, rate = self.shape
        shape = NormalWishart(mean[:, axes], strength, freedom - 2, rate[:, axes][:, :, axes])
        return Hyperparameters(shape, jax.tree.map(lambda leaf: leaf[:, others], self.appearance), self.mixing)
