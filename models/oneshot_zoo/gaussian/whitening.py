"""The basis in which known classes are round: within-class variation whitened, between-class on the axes."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Float

from oneshot_jax import trees
from oneshot_jax.model import Known
from oneshot_jax.signals import as_vectors
from oneshot_zoo import validation

T = TypeVar("T")

_SHRINKAGES = (0.003, 0.03, 0.3, 3.0, 30.0)
_EMPHASES = (0.0, 0.5, 0.9)
_MOST_PICTURES = 20_000


class Whitening(NamedTuple):
    centre: Float[np.ndarray, " features"]
    basis: Float[np.ndarray, "features dimensions"]


def _residuals(vectors: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows that are grouped by class: the classes' means, and each row less its own."""
    counts = np.unique(classes, return_counts=True)[1]
    means = validation.class_sums(vectors, classes) / counts[:, None].astype(np.float32)
    return means, vectors - np.repeat(means, counts, 0)


class _Moments:
    def __init__(self, vectors: np.ndarray, classes: np.ndarray):
        means, residuals = _residuals(vectors, classes)
        self.centre = means.mean(0)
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


def _spreads(vectors: np.ndarray, classes: np.ndarray) -> Float[np.ndarray, " features"]:
    """Within classes. The floor keeps a feature that hardly varies among known classes from ruling new ones."""
    variances = np.mean(_residuals(vectors, classes)[1] ** 2, 0)
    return np.sqrt(variances + 0.01 * np.median(variances[variances > 0]) if variances.any() else variances + 1)


class Sample:
    """Known pictures, centred and, if they are longer than `dimensions`, reduced to principal components."""

    def __init__(self, known: Known, dimensions: int, standardised: bool = False):
        rows = validation.spread_sample(known, _MOST_PICTURES)
        vectors = as_vectors(trees.take(known.signals, rows))
        self.standardised, self._known, self._classes = standardised, known, known.classes[rows]
        self._offset, self._reduction = vectors.mean(0), None
        self._units = _spreads(vectors, self._classes) if standardised else np.ones_like(self._offset)
        if vectors.shape[1] > dimensions:
            some = self._reduced(vectors[:: len(vectors) // 2000 + 1])
            principal = some.T @ np.linalg.eigh(some @ some.T)[1][:, : -min(dimensions, len(some) - 1) - 1 : -1]
            # New classes differ along directions that a few known pictures do not span.
            others = np.random.default_rng(known.seed).normal(
                size=(len(principal), dimensions - principal.shape[1])
            )
            self._reduction = np.linalg.qr(np.hstack([principal, others], dtype=np.float32))[0]
        self._vectors = self._reduced(vectors)

    def _reduced(self, vectors: np.ndarray) -> np.ndarray:
        centred = (vectors - self._offset) / self._units
        return centred if self._reduction is None else centred @ self._reduction

    def errors(self, options: Sequence[tuple[float, float]]) -> Float[np.ndarray, " options"]:
        """Of each shrinkage and emphasis, by cross-validation over the known classes."""
        known, errors = self._known, np.zeros(len(options))
        for fold in validation.folds(known):
            trained = ~np.isin(self._classes, fold.held_out)
            moments = _Moments(self._vectors[trained], self._classes[trained])
            rotated = (
                self._reduced(as_vectors(trees.take(known.signals, fold.tried))) - moments.centre
            ) @ moments.axes
            classes = known.classes[fold.tried]
            errors += [validation.pair_error(moments.project(rotated, *option), classes) for option in options]
        return errors

    def whitening(self, shrinkage: float, emphasis: float) -> Whitening:
        moments = _Moments(self._vectors, self._classes)
        basis, centre = moments.project(moments.axes, shrinkage, emphasis), moments.centre
        if self._reduction is not None:
            basis, centre = self._reduction @ basis, self._reduction @ centre
        centre, basis = self._offset + centre * self._units, basis / self._units[:, None]
        return Whitening(centre.astype(np.float32), basis.astype(np.float32))


def choose(
    known: Known, dimensions: int, standardised: bool | None, shrinkage: float | None, emphasis: float | None
) -> tuple[Sample, float, float]:
    """The best of whichever settings are `None`. Ties, as when all are perfect, go to the plainest."""
    samples = [Sample(known, dimensions, option) for option in _options(standardised, (False, True))]
    options = sorted(
        itertools.product(_options(shrinkage, _SHRINKAGES), _options(emphasis, _EMPHASES)),
        key=lambda option: (option[1], abs(np.log(option[0] / 3))),
    )
    best = np.argmin([sample.errors(options) for sample in samples]) if len(samples) * len(options) > 1 else 0
    return samples[best // len(options)], *options[best % len(options)]


def _options(setting: T | None, every: Sequence[T]) -> Sequence[T]:
    return every if setting is None else [setting]
