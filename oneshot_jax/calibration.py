"""From a model's raw scores to log Bayes factors that can be believed, and on to decisions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

# The map is fitted for choices between two and among dozens at once, which read different parts of it.
_PRIOR_LOG_ODDS = (0.0, -3.0)
_BEND_PENALTY = 2e-3


class Level(NamedTuple):
    """What a calibration depends on."""

    regime: int
    shots: int


class Calibration(NamedTuple):
    """For each level, a rising map with one bend."""

    levels: Int[np.ndarray, "levels 2"]
    bend: Float[np.ndarray, " levels"]
    """The raw score at which the slope changes."""
    coefficients: Float[np.ndarray, "levels 3"]
    """The value at the bend, and the slopes below and above it."""

    def apply(self, scores: np.ndarray, level: Level) -> np.ndarray:
        """Between calibrated numbers of examples, interpolates in their logarithm."""
        possible, (regimes, shots) = scores > -np.inf, self.levels.T
        (rows,) = np.nonzero(regimes == (level.regime if level.regime in regimes else regimes[0]))
        place = np.interp(np.log(max(level.shots, 1)), np.log(shots[rows]), rows)
        mapped = sum(
            (1 - abs(row - place))
            * (_basis(np.where(possible, scores, 0), self.bend[row]) @ self.coefficients[row])
            for row in rows[abs(rows - place) < 1]
        )
        return np.where(possible, mapped, -np.inf)

    def for_terms(self, terms: int) -> "Calibration":
        """The same map, fitted on means, for scores that are sums of `terms` terms."""
        return self._replace(bend=self.bend * terms, coefficients=self.coefficients / [1, terms, terms])


def _basis(scores: np.ndarray, bend: float) -> np.ndarray:
    offset = scores.astype(np.float64) - bend
    return np.stack([np.ones_like(offset), np.minimum(offset, 0), np.maximum(offset, 0)], -1)


def sigmoid(log_odds: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.exp(-np.logaddexp(0, np.negative(log_odds))))


def _logistic_regression(design: np.ndarray, same: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    """Newton's method on the log loss, summed over the prior odds."""
    log_odds = np.array(_PRIOR_LOG_ODDS)[:, None]
    counts = np.where(same, same.sum(), (~same).sum())
    shares = sigmoid(np.where(same, log_odds, -log_odds))
    weight = shares / counts / (sigmoid(log_odds) * sigmoid(-log_odds)) ** 0.5 / 4

    def loss(coefficients: np.ndarray) -> float:
        logit = design @ coefficients + log_odds
        fit = (weight * np.logaddexp(0, np.where(same, -logit, logit))).sum()
        return fit + coefficients @ penalty @ coefficients / 2

    coefficients = np.zeros(design.shape[1])
    for _ in range(50):
        probability = sigmoid(design @ coefficients + log_odds)
        gradient = (weight * (probability - same)).sum(0) @ design + penalty @ coefficients
        curvature = design.T * (weight * probability * (1 - probability)).sum(0) @ design + penalty
        step, before = np.linalg.solve(curvature, gradient), loss(coefficients)
        while loss(coefficients - step) > before:
            step /= 2
        coefficients = coefficients - step
        if np.abs(step).max() < 1e-6:
            break
    return coefficients


def _condensed(scores: np.ndarray) -> np.ndarray:
    """The means of a thousand equal runs of the sorted scores: the same fit for a fraction of the work."""
    count = min(len(scores), 1000)
    totals = np.append(0, np.cumsum(np.sort(scores)))
    return (
        np.diff(np.interp(np.linspace(0, len(scores), count + 1), np.arange(len(totals)), totals))
        * count
        / len(scores)
    )


def _fit_level(scores: np.ndarray, same: np.ndarray) -> tuple[float, np.ndarray]:
    finite = np.isfinite(scores)
    scores, same = scores[finite].astype(np.float64), same[finite]
    middle = (np.median(scores[same]) + np.median(scores[~same])) / 2
    spread = (np.abs(scores[same] - middle).mean() + np.abs(scores[~same] - middle).mean()) / 2 or 1.0
    # A weak prior on the slope keeps it finite when the few held-out classes are perfectly separated.
    # Lessons on a handful of pictures repeat the same pairs, which are then evidence of very little.
    pairs = len(np.unique((scores[same] / spread).round(5)))
    shrinkage = (0.02 + 8 / pairs) / pairs
    sides = [_condensed((scores[side] - middle) / spread) for side in (same, ~same)]
    standard, same = np.concatenate(sides), np.repeat([True, False], [len(side) for side in sides])
    straight = np.stack([np.ones_like(standard), standard], 1)
    offset, slope = _logistic_regression(straight, same, shrinkage * np.eye(2))
    if slope <= 1e-3:
        return middle, np.array([0, 1e-3, 1e-3]) / spread
    bend = float(np.clip(-offset / slope, -1, 1))
    contrast = np.array([0, 1, -1]) / max(slope, 1)
    penalty = shrinkage * np.eye(3) / 2 + _BEND_PENALTY * np.outer(contrast, contrast)
    bent = _logistic_regression(_basis(standard, bend), same, penalty)
    bent[1:] = np.maximum(bent[1:], slope / 10)
    return middle + bend * spread, bent / [1, spread, spread]


def fit_calibration(trials: Mapping[Level, tuple[np.ndarray, np.ndarray]]) -> Calibration:
    """From each level's raw scores, and whether each was of the class taught."""
    levels = sorted(trials)
    bends, coefficients = zip(*(_fit_level(*trials[level]) for level in levels), strict=True)
    return Calibration(np.array(levels), np.array(bends), np.array(coefficients))


def class_probabilities(
    log_bayes_factors: Float[np.ndarray, "queries classes"], prior_odds: float | np.ndarray
) -> Float[np.ndarray, "queries classes+1"]:
    """The posterior over the classes and, last, none of them.

    `prior_odds` are of some class against none, shared evenly, or else of each class against none.
    """
    queries, classes = log_bayes_factors.shape
    if np.ndim(prior_odds):
        logits, none = log_bayes_factors + np.log(prior_odds), np.zeros(())
    else:
        logits, none = log_bayes_factors - np.log(classes), np.asarray(-np.log(prior_odds))
    impossible = (logits == -np.inf).all(1)
    logits = np.hstack([logits, np.where(impossible, 0, none).reshape(queries, 1)])
    weights = np.exp(logits - logits.max(1, keepdims=True))
    return weights / weights.sum(1, keepdims=True)
