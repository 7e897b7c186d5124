"""A category's parameters (section 2.1.3), and distributions over them (equations 5 and 10)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import xlogy
from jaxtyping import Array, Float, PRNGKeyArray

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.elliptical import Elliptical, gaussian
from oneshot_jax.distributions.normal_wishart import CERTAIN, NormalWishart, Statistics
from oneshot_jax.distributions.small_matrices import inverse


class Densities(NamedTuple):
    """What a hypothesis is weighed by."""

    log_weight: Float[Array, " components"]
    shape: Elliptical
    """By component."""
    appearance: Elliptical
    """By component and part."""


class Evidence(NamedTuple):
    """The statistics of the regions that are assigned to parts."""

    shape: Statistics
    appearance: Statistics


class Parameters(NamedTuple):
    """theta."""

    mixing: Float[Array, "... components"]
    shape_mean: Float[Array, "... components shape"]
    shape_precision: Float[Array, "... components shape shape"]
    appearance_mean: Float[Array, "... components parts appearance"]
    appearance_precision: Float[Array, "... components parts appearance appearance"]

    def densities(self) -> Densities:
        shape = gaussian(self.shape_mean, inverse(self.shape_precision))
        appearance = gaussian(self.appearance_mean, inverse(self.appearance_precision))
        return Densities(jnp.log(self.mixing), shape, appearance)

    def as_certain(self) -> "Hyperparameters":
        """The distribution with all its mass here, so that point estimates score as posteriors do."""
        shape, appearance = (
            NormalWishart.around(mean, inverse(precision), CERTAIN, CERTAIN)
            for mean, precision in (self[1:3], self[3:5])
        )
        return Hyperparameters(shape, appearance, Dirichlet(CERTAIN * self.mixing))

    def label_free(self) -> dict[str, Array]:
        """One draw's blocks, in a form that renumbering the components does not change."""
        blocks = {name: jnp.tensordot(self.mixing, block, 1) for name, block in list(self._asdict().items())[1:]}
        for name in ("shape_precision", "appearance_precision"):
            blocks[name] = blocks[name][..., *np.tril_indices(blocks[name].shape[-1])]
        if len(self.mixing) > 1:
            blocks["sorted_mixing"] = jnp.sort(self.mixing)
            blocks["shape_mean_spread"] = jnp.sqrt(self.mixing @ (self.shape_mean - blocks["shape_mean"]) ** 2)
        return {name: block for name, block in blocks.items() if block.size}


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

    def update(self, evidence: Evidence) -> "Hyperparameters":
        """The M-step."""
        shape, appearance = self.shape.update(evidence.shape), self.appearance.update(evidence.appearance)
        return Hyperparameters(shape, appearance, self.mixing.update(evidence.shape.count))

    def expected(self) -> Densities:
        """For the E-step (equation 14)."""
        shape, appearance = self.shape.expected_log_density(), self.appearance.expected_log_density()
        return Densities(self.mixing.expected_log(), shape, appearance)

    def predictive(self) -> Densities:
        """For a new picture (section 2.1.4)."""
        return Densities(jnp.log(self.mixing.predictive()), self.shape.predictive(), self.appearance.predictive())

    def without_part(self, part: Any) -> "Hyperparameters":
        """The marginal over all parts but one, which may not be the leftmost."""
        others = jnp.arange(self.parts - 1) + (jnp.arange(self.parts - 1) >= part)
        kept = (2 * others[1:, None] - 2 + jnp.arange(2)).ravel()
        mean, strength, freedom, rate = self.shape
        shape = NormalWishart(mean[:, kept], strength, freedom - 2, rate[:, kept][:, :, kept])
        return Hyperparameters(shape, jax.tree.map(lambda leaf: leaf[:, others], self.appearance), self.mixing)

    def kl(self, other: "Hyperparameters") -> Array:
        blocks = self.shape.kl(other.shape).sum() + self.appearance.kl(other.appearance).sum()
        return self.mixing.kl(other.mixing) + blocks

    def log_evidence(self, evidence: Evidence) -> Array:
        mixing = self.mixing.update(evidence.shape.count).log_normaliser() - self.mixing.log_normaliser()
        return (
            mixing
            + self.shape.log_evidence(evidence.shape).sum()
            + self.appearance.log_evidence(evidence.appearance).sum()
        )

    def log_prob(self, theta: Parameters) -> Array:
        mixing = xlogy(self.mixing.concentration - 1, theta.mixing).sum() - self.mixing.log_normaliser()
        return mixing + self.shape.log_prob(*theta[1:3]).sum() + self.appearance.log_prob(*theta[3:5]).sum()

    def sample(self, key: PRNGKeyArray) -> Parameters:
        keys = jax.random.split(key, 3)
        return Parameters(
            self.mixing.sample(keys[0]), *self.shape.sample(keys[1]), *self.appearance.sample(keys[2])
        )


class Modes(NamedTuple):
    """A posterior as a mixture: of VBEM's optima, of exact terms, or of a sampler's states."""

    log_weight: Float[np.ndarray, " modes"]
    each: Hyperparameters

    @classmethod
    def evenly(cls, each: Hyperparameters) -> "Modes":
        count = len(each.mixing.concentration)
        return cls(np.full(count, -np.log(count)), each)
