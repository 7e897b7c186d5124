"""Two estimates of the sum of a joint density over discrete states, from chains that sample it."""

import numpy as np
from jaxtyping import Float, Int

from oneshot_jax.inference.method import LogEvidence

_BATCHES = 5  # Of each chain, whose estimates give the error.
_LEAST_RECAPTURED = 100


def _standard_error(estimates: list[float]) -> float:
    return float(np.std(estimates, ddof=1) / len(estimates) ** 0.5)


def _climbed(log_joints: Float[np.ndarray, "draws powers"], powers: np.ndarray) -> float:
    """Each gap is crossed from both ends to its middle, which varies less than crossing from one."""
    half_gaps = np.diff(powers) / 2
    upwards, downwards = half_gaps * log_joints[:, :-1], -half_gaps * log_joints[:, 1:]
    return float((np.logaddexp.reduce(upwards) - np.logaddexp.reduce(downwards)).sum())


def by_stepping_stones(
    log_joints: Float[np.ndarray, "chains draws powers"], powers: Float[np.ndarray, "chains powers"], states: float
) -> LogEvidence:
    """`states` is the logarithm of their number: at power 0, each weighs 1."""
    chains = list(zip(log_joints, powers, strict=True))
    batches = [_climbed(run, ladder) for own, ladder in chains for run in np.array_split(own, _BATCHES)]
    return LogEvidence(states + float(np.mean([_climbed(*chain) for chain in chains])), _standard_error(batches))


def by_recapture(
    states: Int[np.ndarray, "chains draws choices"], log_joints: Float[np.ndarray, "chains draws"]
) -> LogEvidence | None:
    """The exact sum over the states that other chains met, over the share of its time that a chain spends in them.

    It needs only the coldest replica to have mixed. There is none if the chains seldom meet.
    """
    _, first, numbers = np.unique(states.reshape(log_joints.size, -1), True, True, axis=0)
    numbers, peak = numbers.reshape(log_joints.shape), log_joints.max()
    masses, shares, recaptured = np.exp(log_joints.ravel()[first] - peak), [], 0
    for chain, own in enumerate(numbers):
        met = np.unique(np.delete(numbers, chain, 0))
        hits = np.isin(own, met)
        shares += [run.mean() / masses[met].sum() for run in np.array_split(hits, _BATCHES)]
        recaptured += hits.sum()
    if recaptured < _LEAST_RECAPTURED:
        return None
    return LogEvidence(float(peak - np.log(np.mean(shares))), _standard_error(shares) / float(np.mean(shares)))
