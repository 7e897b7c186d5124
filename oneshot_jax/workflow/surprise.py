"""How surprising a statistic is among its simulated values, over several classes."""

import numpy as np
from jaxtyping import Float
from scipy import special

SURPRISING = 3.6
"""A combined normal score past which a check fails. It allows for many statistics, and for fitted params' error."""


def standardised(values: np.ndarray, among: np.ndarray, axes: tuple[int, ...] = (0,)) -> np.ndarray:
    """By the median and quartiles, so that heavy tails do no harm."""
    low, middle, high = np.quantile(among, [0.25, 0.5, 0.75], axes)
    spread = np.where(high > low, (high - low) / 1.349, among.std(axes))
    return (values - middle) / np.where(spread > 0, spread, np.inf)


def uniform_rank(value: np.ndarray, among: Float[np.ndarray, "draws ..."], rng: np.random.Generator) -> np.ndarray:
    """Exactly uniform, ties or not, if the value is one more draw."""
    ties = np.isclose(among, value, rtol=1e-9, atol=0)
    below = ((among < value) & ~ties).sum(0)
    return (below + rng.random(np.shape(value)) * (ties.sum(0) + 1)) / (len(among) + 1)


def normal_score(value: float, among: Float[np.ndarray, " draws"], rng: np.random.Generator) -> float:
    """Ranks run out at the edge of the draws. Beyond it, half the distance counts, if that is more."""
    score = float(
        special.ndtri(np.clip(uniform_rank(np.array(value), among, rng), 0.5 / len(among), 1 - 0.5 / len(among)))
    )
    if among.min() <= value <= among.max() or np.isclose(among, value).any():
        return score
    return max(score, float(standardised(np.array(value), among)) / 2, key=abs)


def combined(scores: list[float]) -> float:
    """Stouffer's, for independent classes."""
    return float(np.sum(scores) / len(scores) ** 0.5)
