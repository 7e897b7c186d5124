"""The Dirichlet distribution over mixing weights. Equation numbers are the constellation paper's."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import digamma, gammaln
from jaxtyping import Array, Float


class Dirichlet(NamedTuple):
    concentration: Any
    """lambda, along the last axis."""

    def update(self, counts: Float[Array, "... components"]) -> Dirichlet:
        return Dirichlet(self.concentration + counts)

    def predictive(self) -> Float[Array, "... components"]:
        """The chance of each component for a new point."""
        return self.concentration / self.concentration.sum(-1, keepdims=True)

    def expected_log(self) -> Float[Array, "... components"]:
        """Equation 15."""
        return digamma(self.concentration) - digamma(self.concentration.sum(-1, keepdims=True))

    def log_normaliser(self) -> Float[Array, "..."]:
        return gammaln(self.concentration).sum(-1) - gammaln(self.concentration.sum(-1))

    def log_evidence(self, counts: Float[Array, "... components"]) -> Float[Array, "..."]:
        return self.update(counts).log_normaliser() - self.log_normaliser()

    def kl(self, other: "Dirichlet") -> Float[Array, "..."]:
        gained = jnp.sum((self.concentration - other.concentration) * self.expected_log(), -1)
        return other.log_normaliser() - self.log_normaliser() + gained

    def sample(self, rng: np.random.Generator) -> Float[np.ndarray, "... components"]:
        # In logarithms, since a gamma draw of small shape underflows.
        logs = np.log(rng.gamma(self.concentration + 1)) - rng.exponential(1 / self.concentration)
        return np.exp(logs - np.logaddexp.reduce(logs, -1, keepdims=True))
