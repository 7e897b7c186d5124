"""From a model's raw scores to log Bayes factors that can be believed, and on to decisions."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

# The map is fitted for choices between two and among dozens at once, which read different parts of it.
_PRIOR_LOG_ODDS = (0.0, -3.0)
_BEND_PENALTY = 2e-3


class Level(NamedTuple):
    """What a calibration depends on."""

    regime: int
    shots: int


class Trials(NamedTuple):
    """Held-out pictures, each scored against a class that was taught."""

    scores: Float[np.ndarray, " trials"]
    same: Bool[np.ndarray, " trials"]
    likeness: Float[np.ndarray, " trials"]
    """Of the class's examples."""


class Calibration(NamedTuple):
    """For each level, a rising map with one bend, from a score less what its class's likeness explains."""

    levels: Int[np.ndarray, "levels 2"]
    bend: Float[np.ndarray, " levels"]
    """The raw score at which the slope changes."""
    coefficients: Float[np.ndarray, "levels 3"]
    """The value at the bend, and the slopes below and above it."""
    discount: Float[np.ndarray, " levels"]
    """Raw score taken off for each unit of likeness."""
    likeness: Float[np.ndarray, "levels 2"]
    """The least and the most that were seen. Near copies of one picture count as no more than that."""

    def apply(self, scores: np.ndarray, level: Level, likeness: float = 0.0) -> np.ndarray:
        """Between calibrated numbers of examples, interpolates in their logarithm."""
        possible, (regimes, shots) = scores > -np.inf, self.levels.T
        (rows,) = np.nonzero(regimes == (level.regime if level.regime in regimes else regimes[0]))
        place = np.interp(np.log(max(level.shots, 1)), np.log(shots[rows]), rows)
        bends = self.bend + self.discount * np.clip(likeness, *self.likeness.T)
        mapped = sum(
            (1 - abs(row - place)) * (_basis(np.where(possible, scores, 0), bends[row]) @ self.coefficients[row])
            for row in rows[abs(rows - place) < 1]
        )
        return np.where(possible, mapped, -np.inf)

    def for_terms(self, terms: int) -> Calibration:
        """The same map, fitted on means, for scores that are sums of `terms` terms."""
        slopes = self.coefficients / [1, terms, terms]
        return self._replace(bend=self.bend * terms, coefficients=slopes, discount=self.discount * terms)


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


def _discount(scores: np.ndarray, same: np.ndarray, likeness: np.ndarray) -> float:
    if np.allclose(likeness, likeness[0], rtol=1e-4) or not np.ptp(scores):
        return 0.0
    design = np.stack([np.ones(len(same)), *((x - x.mean()) / x.std() for x in (scores, likeness))], 1)
    # Likeness varies only between lessons, so their number sets the strength of its prior.
    penalty = np.diag([1e-4, 1e-4, 0.25 / len(np.unique(likeness))])
    _, slope, effect = _logistic_regression(design, same, penalty)
    return max(-effect, 0) / max(slope, 1) * scores.std() / likeness.std()


def _fit_map(scores: np.ndarray, same: np.ndarray) -> tuple[float, np.ndarray]:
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


def _fit_level(level: Level, trials: Trials) -> tuple[Level, float, np.ndarray, float, np.ndarray]:
    scores, same, likeness = (column[np.isfinite(trials.scores)] for column in trials)
    discount = _discount(scores, same, likeness)
    return level, *_fit_map(scores - discount * likeness, same), discount, np.quantile(likeness, [0, 1])


def fit_calibration(trials: Mapping[Level, Trials]) -> Calibration:
    rows = (_fit_level(level, trials[level]) for level in sorted(trials))
    return Calibration(*map(np.array, zip(*rows, strict=True)))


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
