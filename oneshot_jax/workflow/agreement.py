"""How far one posterior is from another."""

from typing import Any

import numpy as np
lazy from arviz_stats.base import array_stats

from oneshot_jax.inference.summary import Summary

LEVEL = 0.9


def columns(block: np.ndarray) -> np.ndarray:
    """Draws x parameters."""
    return block.reshape(block.shape[0] * block.shape[1], -1)


def _block(candidate: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    candidate, reference = columns(candidate), columns(reference)
    # Where one is constant, as a label of which there is no doubt, the other's spread is the yardstick.
    spreads = candidate.std(0), reference.std(0)
    yardstick = np.where(spreads[1] > 0, spreads[1], np.where(spreads[0] > 0, spreads[0], 1))
    gaps = np.abs(candidate.mean(0) - reference.mean(0)) / yardstick
    low, high = np.quantile(candidate, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return {
        "parameters": len(gaps),
        "mean_gap": float(gaps.mean()),
        "max_mean_gap": float(gaps.max()),
        "spread_ratio": float(np.median(np.where(spreads[1] > 0, spreads[0] / yardstick, 1))),
        "coverage": float(np.mean((reference >= low) & (reference <= high))),
    }


def pareto_k(log_weights: np.ndarray) -> float:
    """PSIS's k-hat. Above 0.7, the approximation misses mass that reweighting cannot restore."""

    if np.ptp(log_weights) < 1e-6:
        return 0.0  # The approximation is exact, and there is no tail to fit.
    # ArviZ's routine is written for leave-one-out, and negates what it is given.
    return float(array_stats.psislw(-log_weights)[1])


def agreement(candidate: Summary, reference: Summary, scores: list[np.ndarray]) -> dict[str, Any]:
    """Gaps are in the reference's standard deviations. `scores` are each one's on the same pictures."""
    shared = [name for name in candidate.draws if name in reference.draws]
    found: dict[str, Any] = {
        "blocks": {name: _block(candidate.draws[name], reference.draws[name]) for name in shared}
    }
    if candidate.assignments is not None and reference.assignments is not None:
        found["assignments"] = {
            "overlap": float(np.minimum(candidate.assignments, reference.assignments).sum(-1).mean()),
            "same_likeliest": float(np.mean(candidate.assignments.argmax(-1) == reference.assignments.argmax(-1))),
        }
    if candidate.log_evidence is not None and reference.log_evidence is not None:
        found["log_evidence_gap"] = reference.log_evidence - candidate.log_evidence
    if candidate.log_weights is not None:
        found["psis_k_hat"] = pareto_k(candidate.log_weights)
    if len(scores) == 2 and (possible := np.isfinite(np.stack(scores)).all(0)).any():
        first, second = (one[possible] for one in scores)
        found["log_bayes_factors"] = {
            "mean_gap": float(np.abs(first - second).mean()),
            "correlation": float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else None,
        }
    return found
