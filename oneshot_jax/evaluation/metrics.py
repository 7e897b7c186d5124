"""Errors, their intervals, and whether probabilities can be believed."""

from collections.abc import Sequence

import numpy as np

from oneshot_jax.config.protocol import Outcome
from oneshot_jax.fitting.calibration import sigmoid

_Z = 1.959964


def roc(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False-alarm and hit rates as the threshold falls. Tied scores move together. An empty side's rate stays 0."""
    level = np.unique(-scores, return_inverse=True)[1]
    false_alarms, hits = (np.cumsum(np.bincount(level + 1, side)) for side in (~positive, positive))
    return false_alarms / max(false_alarms[-1], 1), hits / max(hits[-1], 1)


def best_threshold(scores: np.ndarray, gain: np.ndarray) -> float:
    """The threshold for which the `gain` of the scores above it is greatest."""
    levels, level = np.unique(-scores, return_inverse=True)
    accepted = int(np.cumsum(np.bincount(level + 1, gain)).argmax())
    return float(-np.append(levels, [np.inf])[accepted])


def binary_outcome(wrong: np.ndarray, asked: np.ndarray, log_odds: np.ndarray, truth: np.ndarray) -> Outcome:
    return Outcome(wrong, asked, sigmoid(log_odds), truth, log_loss(sigmoid(np.where(truth, log_odds, -log_odds))))


def log_loss(probability_of_truth: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probability_of_truth, 1e-15))


def by_unit(units: np.ndarray, wrong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.unique(units, return_inverse=True)[1]
    return np.bincount(numbers, wrong), np.bincount(numbers)


def reliability(probability: np.ndarray, happened: np.ndarray, bins: int = 10) -> np.ndarray:
    """For bins of equal mass: the mean claim, how often it came true, and the bin's share."""
    chunks = np.array_split(np.argsort(probability, kind="stable"), min(bins, len(probability)))
    return np.array([[probability[c].mean(), happened[c].mean(), len(c) / len(probability)] for c in chunks])


def calibration_error(probability: np.ndarray, happened: np.ndarray) -> float:
    claimed, observed, share = reliability(probability, happened).T
    return float(np.abs(claimed - observed) @ share)


def _wilson(rate: float, count: float) -> tuple[float, float]:
    centre = rate + _Z**2 / (2 * count)
    half = _Z * (rate * (1 - rate) / count + _Z**2 / (4 * count**2)) ** 0.5
    return (centre - half) / (1 + _Z**2 / count), (centre + half) / (1 + _Z**2 / count)


def _bootstrap(outcomes: Sequence[Outcome], resample_outcomes: bool) -> tuple[float, list[float]]:
    rng, draws = np.random.default_rng(0), 2000
    error = float(np.mean([outcome.wrong.sum() / outcome.asked.sum() for outcome in outcomes]))
    resampled = np.empty((len(outcomes), draws))
    for row, outcome in zip(resampled, outcomes, strict=True):
        copies = rng.multinomial(len(outcome.wrong), np.ones(len(outcome.wrong)) / len(outcome.wrong), draws)
        row[:] = copies @ outcome.wrong / (copies @ outcome.asked)
    if resample_outcomes:
        resampled = resampled[
            rng.integers(len(outcomes), size=resampled.shape), rng.integers(draws, size=resampled.shape)
        ]
    return error, np.quantile(resampled.mean(0), [0.025, 0.975]).tolist()


def paired_difference(first: Sequence[Outcome], second: Sequence[Outcome]) -> tuple[float, list[float]]:
    """The first's mean error less the second's on the same units, and its 95% bootstrap interval over those."""
    return _bootstrap([a._replace(wrong=a.wrong - b.wrong) for a, b in zip(first, second, strict=True)], False)


def error_with_interval(outcomes: Sequence[Outcome], resample_outcomes: bool) -> tuple[float, list[float]]:
    """The mean error, and a 95% bootstrap interval over units and, if they are repeats, over outcomes.

    It is never narrower than Wilson's for independent decisions, so it has a width at zero errors.
    """
    error, (low, high) = _bootstrap(outcomes, resample_outcomes)
    least = _wilson(error, sum(outcome.asked.sum() for outcome in outcomes))
    return error, [float(max(min(low, least[0]), 0)), float(min(max(high, least[1]), 1))]
