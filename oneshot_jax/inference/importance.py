"""Adaptive importance sampling: a fitted Gaussian, corrected by weights."""

from typing import Any, ClassVar

import numpy as np
from jaxtyping import Array, PRNGKeyArray

from oneshot_jax.inference.density import Density, DensityInference, placed, sites_at
from oneshot_jax.inference.gaussian_fit import Gaussian, fit_gaussian
from oneshot_jax.inference.method import DRAWS, Budget, Fit, LogEvidence
from oneshot_jax.inference.quadrature import Rule, log_integral
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.kernels import program_kernel
from oneshot_jax.runtime.streams import Stream

EVIDENCE_EFFORT = 8
_POOL = 4  # Points weighed for each that is drawn.


@program_kernel
def _log_weights(density: Density, gaussian: Gaussian, rule: Rule) -> Array:
    return rule.log_weights(gaussian.whitened(density.terms))


@program_kernel
def _log_evidence(density: Density, gaussian: Gaussian) -> tuple[Array, Array]:
    return log_integral(gaussian.whitened(density.terms), density.shape, EVIDENCE_EFFORT)


def _resampled(density: Density, gaussian: Gaussian, count: int, seed: int) -> tuple[np.ndarray, float]:
    """Each block apart from the others. Also the least effective size of a block's pool."""
    rows, blocks = density.shape
    if not rows:
        return np.zeros((count, rows, blocks)), np.inf
    rng = Stream.POSTERIOR_DRAWS.rng(seed)
    rule = Rule.of(max(1 << (_POOL * count - 1).bit_length(), 1024), rows, blocks, rng)
    log_weights = _log_weights(density, gaussian, rule).astype(float)
    weights = np.exp(log_weights - np.logaddexp.reduce(log_weights))
    picks = np.stack([rng.choice(len(own), count, p=own / own.sum()) for own in weights.T], 1)
    white = np.take_along_axis(rule.points, picks[:, None], 0)
    return placed(gaussian, white), float(1 / (weights**2).sum(0).max())


class Importance(DensityInference):
    """Fits a Gaussian, and corrects it by importance sampling. Independent dimensions are taken one at a time."""

    title: ClassVar[str] = "importance sampling"
    remedy: ClassVar[str] = "The posterior is far from any Gaussian: reparameterise it, or use 'nuts'."
    is_exact: ClassVar[bool] = True

    def approximate(self, density: Density, start: Gaussian, key: PRNGKeyArray) -> tuple[Gaussian, Any]:
        return fit_gaussian(density.terms, start), None

    def points(self, density: Density, gaussian: Gaussian, count: int, seed: int) -> np.ndarray:
        return _resampled(density, gaussian, count, seed)[0]

    def infer(self, density: Density, budget: Budget) -> Fit:
        gaussian, _ = self.gaussian(density, budget.seed)
        points, effective = _resampled(density, gaussian, DRAWS, budget.seed)
        return Fit(
            self.title if density.shape[0] else "enumeration in NumPyro",
            draws=trees.take(sites_at(density, points, budget.seed), None),
            finished=effective > 400,
            log_evidence=LogEvidence(*map(float, _log_evidence(density, gaussian))),  # type: ignore[arg-type]
            details={"effective_draws": min(1 / (1 / effective + 1 / DRAWS), DRAWS)},
        )
