"""Priors on Gaussians, learned from models of the known categories."""

import numpy as np

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.plugin import setting
from oneshot_zoo.priors.blocks import BlockContext, GaussianPrior, Moments


def _pooled(models: NormalWishart) -> tuple[Moments, float, np.ndarray]:
    """The average model; the strength that matches the spread of the means; and each model's variances."""
    count, size = models.freedom.size, models.size
    means, covariances = models.mean.reshape(count, size), models.covariance.reshape(count, size, size)
    average = Moments(means.mean(0), covariances.mean(0))
    between = np.trace(np.linalg.solve(average.covariance, (means - average.mean).T @ (means - average.mean)))
    return (
        average,
        max(size, 1) * (count - 1) / max(between, 1e-3),
        np.diagonal(covariances, axis1=1, axis2=2),
    )


class LeaveOneOut(GaussianPrior):
    """The paper's (section 3.2): the average of maximum-likelihood models of the other categories."""

    pictures: int = setting(64, "Pictures of each known category to fit on.", ge=2)
    categories: int = setting(50, "Known categories to fit, at most.", ge=2)
    extra_freedom: float = setting(20.0, "Degrees of freedom beyond the dimension. The paper gives none.", gt=-1)
    mean_strength: float | None = setting(None, "If unset, matched to the spread of the models' means.", gt=0)
    spread: float = setting(1.0, "Multiplies the models' average covariance.", gt=0)

    def block(self, context: BlockContext) -> NormalWishart:
        average, strength, _ = _pooled(context.category_models(self.categories, self.pictures))
        return average.prior(self.mean_strength or strength, self.extra_freedom, self.spread)


class EmpiricalBayes(GaussianPrior):
    """Every hyperparameter matched to the moments of many categories' maximum-likelihood models."""

    pictures: int = setting(16, "Pictures of each known category to fit on.", ge=2)
    categories: int = setting(50, "Known categories to fit, at most.", ge=2)

    def block(self, context: BlockContext) -> NormalWishart:
        average, strength, variances = _pooled(models := context.category_models(self.categories, self.pictures))
        # The log of a variance varies by 2 / (extra + 1) under the prior, and by 2 / pictures in a sample.
        unevenness = np.log(variances).var(0, ddof=1).sum() / max(models.size, 1) - 2 / self.pictures
        extra = float(np.clip(2 / max(unevenness, 1e-3) - 1, 4, 200))
        # Matched in covariance, not precision: in many dimensions the two are several times apart.
        return average.prior(strength, extra, (extra - 1) / (models.size + extra))
