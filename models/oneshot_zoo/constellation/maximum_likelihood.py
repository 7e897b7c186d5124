"""Maximum-likelihood EM: the paper's baseline, and the source of its priors."""

from typing import ClassVar, Literal

import jax.numpy as jnp
import numpy as np

from oneshot_jax.distributions.dirichlet import Dirichlet
from oneshot_jax.distributions.normal_wishart import CERTAIN, NormalWishart, Statistics
from oneshot_jax.plugin import setting
from oneshot_zoo.constellation.parameters import Evidence, Hyperparameters
from oneshot_zoo.constellation.variational import Restarted


class MaximumLikelihood(Restarted):
    """One point estimate. Appearance covariances are diagonal, and all are regularised.

    A few pictures cannot determine a full covariance, so without that this would be a straw man.
    """

    title: ClassVar[str] = "maximum likelihood"

    start: Literal["annealed", "random", "paper"] = setting("random", "As for VBEM.")
    max_iterations: int = setting(50, "Stop after this many iterations.", ge=1, le=10**5)
    regularisation: float = setting(2.0, "Pictures' worth of the prior's covariance added to each.", gt=0)

    def _estimate(self, prior: NormalWishart, statistics: Statistics, diagonal: bool) -> NormalWishart:
        scatter = statistics.scatter + self.regularisation * prior.covariance
        covariance = scatter / (statistics.count + self.regularisation)[..., None, None]
        covariance = covariance * jnp.eye(prior.size) if diagonal else covariance
        return NormalWishart.around(statistics.mean, covariance, CERTAIN, CERTAIN)

    def m_step(self, prior: Hyperparameters, evidence: Evidence) -> Hyperparameters:
        return Hyperparameters(
            self._estimate(prior.shape, evidence.shape, diagonal=False),
            self._estimate(prior.appearance, evidence.appearance, diagonal=True),
            Dirichlet(CERTAIN * (evidence.shape.count + 1e-3)),
        )

    def penalty(self, posterior: Hyperparameters, prior: Hyperparameters) -> float:
        return 0.0

    def kept(self, bounds: np.ndarray) -> np.ndarray:
        return np.array([bounds.argmax()])
