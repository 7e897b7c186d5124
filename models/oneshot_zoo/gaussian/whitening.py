"""The basis in which known classes are round: within-class variation whitened, between-class on the axes."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax import trees
from oneshot_jax.model import Known
from oneshot_jax.signals import as_vectors
from oneshot_zoo import validation

_SHRINKAGES = (0.003, 0.03, 0.3, 3.0, 30.0)
_EMPHASES = (0.0, 0.5, 0.9)
_MOST_PICTURES = 20_000


class Whitening(NamedTuple):
    centre: Float[np.ndarray, " features"]
    basis: Float[np.ndarray, "features dimensions"]


class _Moments:
    """Of vectors whose rows are grouped by class."""

    def __init__(self, vectors: np.ndarray, classes: np.ndarray):
        counts = np.unique(classes, return_counts=True)[1]
        means = validation.class_sums(vectors, classes) / counts[:, None].astype(np.float32)
        residuals, self.centre = vectors - np.repeat(means, counts, 0), means.mean(0)
        variances, self.axes = np.linalg.eigh(residuals.T @ residuals / len(vectors))
        self.between = (means - self.centre) @ self.axes
        self.variances = variances.clip(0) + 1e-6 * np.mean(self.between**2) + 1e-30

    def whitening(self, shrinkage: float, emphasis: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Scales for the axes; then directions along which known classes differ, and what each gains."""
        scales = (self.variances + shrinkage * self.variances.mean()) ** -0.5
        _, singular, directions = np.linalg.svd(self.between * scales, full_matrices=False)
        own = singular**2 / len(self.between)
        floor = (1 - emphasis) * own.sum() / len(scales) + 1e-30
        # In a two-level Gaussian model, an axis with between-class variance b weighs b / (1 + 2b).
        weight, least = ((b / (1 + 2 * b)) ** 0.5 for b in (emphasis * own + floor, floor))
        return scales, directions, weight / least - 1

    def project(self, rotated: np.ndarray, shrinkage: float, emphasis: float) -> np.ndarray:
        scales, directions, gains = self.whitening(shrinkage, emphasis)
        return rotated * scales + ((rotated * scales) @ directions.T * gains) @ directions


class Sample:
    """Known pictures, centred and, if they are longer than `dimensions`, reduced to principal components."""

    def __init__(self, known: Known, dimensions: int):
        rows = validation.spread_sample(known, _MOST_PICTURES)
        vectors = as_vectors(trees.take(known.signals, rows))
        self._known, self._classes, self._offset, self._reduction = (
            known,
            known.classes[rows],
            vectors.mean(0),
            None,
        )
        if vectors.shape[1] > dimensions:
            some = vectors[:: len(vectors) // 2000 + 1] - self._offset
            principal = some.T @ np.linalg.eigh(some @ some.T)[1][:, : -min(dimensions, len(some) - 1) - 1 : -1]
            # New classes differ along directions that a few known pictures do not span.
            others = np.random.default_rng(known.seed).normal(
                size=(len(principal), dimensions - principal.shape[1])
            )
            self._reduction = np.linalg.qr(np.hstack([principal, others], dtype=np.float32))[0]
        self._vectors = self._reduced(vectors)

    def _reduced(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - self._offset if self._reduction is None else (vectors - self._offset) @ self._reduction

    def choose(self, shrinkage: float | None, emphasis: float | None) -> tuple[float, float]:
        """Settings that are `None` are chosen by cross-validation over the known classes."""
        options = list(
            itertools.product(
                _SHRINKAGES if shrinkage is None else [shrinkage], _EMPHASES if emphasis is None else [emphasis]
            )
        )
        # Ties, as when every option is perfect, go to the plainest.
        options.sort(key=lambda option: (option[1], abs(np.log(option[0] / 3))))
        known, errors = self._known, np.zeros(len(options))
        for fold in validation.folds(known) if len(options) > 1 else ():
            trained = ~np.isin(self._classes, fold.held_out)
            moments = _Moments(self._vectors[trained], self._classes[trained])
            rotated = (
                self._reduced(as_vectors(trees.take(known.signals, fold.tried))) - moments.centre
            ) @ moments.axes
            classes = known.classes[fold.tried]
            errors += [validation.pair_error(moments.project(rotated, *option), classes) for option in options]
        return options[errors.argmin()]

    def whitening(self, shrinkage: float, emphasis: float) -> Whitening:
        moments = _Moments(self._vectors, self._classes)
        basis, centre = moments.project(moments.axes, shrinkage, emphasis), moments.centre
        if self._reduction is not None:
            basis, centre = self._reduction @ basis, self._reduction @ centre
        return Whitening((self._offset + centre).astype(np.float32), basis.astype(np.float32))
