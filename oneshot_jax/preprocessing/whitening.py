"""The basis in which known classes are round: within-class variation whitened, between-class on the axes."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax.model import Known
from oneshot_jax.preprocessing import validation
from oneshot_jax.preprocessing.components import principal_axes
from oneshot_jax.runtime import trees
from oneshot_jax.signals import as_vectors

_SHRINKAGES = (0.003, 0.03, 0.3, 3.0, 30.0)
_EMPHASES = (0.0, 0.5, 0.9)
_MOST_PICTURES = 20_000


class Whitening(NamedTuple):
    centre: Float[np.ndarray, " features"]
    basis: Float[np.ndarray, "features dimensions"]


class Recipe(NamedTuple):
    standardised: bool
    shrinkage: float
    emphasis: float


def _spreads(vectors: np.ndarray, residuals: np.ndarray) -> Float[np.ndarray, " features"]:
    """Within classes. The floor keeps a feature that hardly varies among known classes from ruling new ones."""
    varies = np.ptp(vectors, 0) > 0
    typical = np.median(vectors.var(0)[varies]) if varies.any() else np.float32(1)
    return np.sqrt(np.where(varies, np.mean(residuals**2, 0) + 0.01 * typical, typical))


class _Moments:
    """Of vectors whose rows are grouped by class."""

    def __init__(self, vectors: np.ndarray, classes: np.ndarray, standardised: bool):
        counts = np.unique(classes, return_counts=True)[1]
        means = validation.class_sums(vectors, classes) / counts[:, None].astype(np.float32)
        residuals, self.centre = vectors - np.repeat(means, counts, 0), means.mean(0)
        units = _spreads(vectors, residuals) if standardised else np.ones_like(self.centre)
        variances, axes = principal_axes(residuals / units)
        self.axes = axes / units[:, None]
        self.between = (means - self.centre) @ self.axes
        self.variances = variances + 1e-6 * np.mean(self.between**2) + 1e-30

    def whitening(self, shrinkage: float, emphasis: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scales for the axes; then directions along which known classes differ, and what each gains."""
        scales = (self.variances + shrinkage * self.variances.mean()) ** -0.5
        own, directions = principal_axes(self.between * scales, len(scales))
        floor = (1 - emphasis) * own.sum() / len(scales) + 1e-30
        # In a two-level Gaussian model, an axis with between-class variance b weighs b / (1 + 2b).
        weight, least = ((b / (1 + 2 * b)) ** 0.5 for b in (emphasis * own + floor, floor))
        return scales, directions.T, weight / least - 1

    def project(self, rotated: np.ndarray, shrinkage: float, emphasis: float) -> np.ndarray:
        scales, directions, gains = self.whitening(shrinkage, emphasis)
        return rotated * scales + ((rotated * scales) @ directions.T * gains) @ directions


class Sample:
    """Known pictures, centred and, if they are longer than `dimensions`, reduced to principal components."""

    def __init__(self, known: Known, dimensions: int):
        rows = validation.spread_sample(known, _MOST_PICTURES)
        vectors = as_vectors(trees.take(known.signals, rows))
        self._known, self._classes = known, known.classes[rows]
        self._offset, self._reduction = vectors.mean(0), None
        if vectors.shape[1] > dimensions:
            some = vectors[:: len(vectors) // 2000 + 1] - self._offset
            principal = principal_axes(some, dimensions)[1]
            # New classes differ along directions that a few known pictures do not span.
            others = np.random.default_rng(known.seed).normal(
                size=(len(principal), dimensions - principal.shape[1])
            )
            self._reduction = np.linalg.qr(np.hstack([principal, others], dtype=np.float32))[0]
        self._vectors = self._reduced(vectors)

    def _reduced(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - self._offset if self._reduction is None else (vectors - self._offset) @ self._reduction

    def _errors(self, fold: validation.Fold, standardised: bool, options: list[tuple[float, float]]) -> list[float]:
        known, trained = self._known, ~np.isin(self._classes, fold.held_out)
        moments = _Moments(self._vectors[trained], self._classes[trained], standardised)
        rotated = (self._reduced(as_vectors(trees.take(known.signals, fold.tried))) - moments.centre) @ moments.axes
        classes = known.classes[fold.tried]
        return [validation.pair_error(moments.project(rotated, *option), classes) for option in options]

    def choose(self, standardised: bool | None, shrinkage: float | None, emphasis: float | None) -> Recipe:
        """Settings that are `None` are chosen by cross-validation over the known classes."""
        scalings = [False, True] if standardised is None else [standardised]
        options = list(
            itertools.product(
                _SHRINKAGES if shrinkage is None else [shrinkage], _EMPHASES if emphasis is None else [emphasis]
            )
        )
        # Ties, as when every option is perfect, go to the plainest.
        options.sort(key=lambda option: (option[1], abs(np.log(option[0] / 3))))
        errors = np.zeros((len(scalings), len(options)))
        for fold in validation.folds(self._known) if errors.size > 1 else ():
            errors += [self._errors(fold, scaling, options) for scaling in scalings]
        scaling, option = divmod(int(errors.argmin()), len(options))
        return Recipe(scalings[scaling], *options[option])

    def whitening(self, recipe: Recipe) -> Whitening:
        moments = _Moments(self._vectors, self._classes, recipe.standardised)
        basis, centre = moments.project(moments.axes, recipe.shrinkage, recipe.emphasis), moments.centre
        if self._reduction is not None:
            basis, centre = self._reduction @ basis, self._reduction @ centre
        return Whitening((self._offset + centre).astype(np.float32), basis.astype(np.float32))
