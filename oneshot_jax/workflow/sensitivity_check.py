"""Sensitivity to the prior, by power scaling (Kallioinen and others, 2024), and conflict between it and the data.

With a few examples, any good prior matters and so do the data, which power scaling alone would call a conflict.
So one is named only where the data move the posterior farther than they do for classes that the prior draws.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from oneshot_jax.inference.method import Sites
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.streams import Stream
from oneshot_jax.workflow.declared import BATCH, Declared
from oneshot_jax.workflow.simulation_check import Simulations
from oneshot_jax.workflow.surprise import SURPRISING, combined, normal_score, standardised

_DRAWS, _ENTRIES = 2000, 32
_POWERS = 1 / 1.01, 1.01
_SENSITIVE = 0.05


def _sensitivity(entries: np.ndarray, log_density: np.ndarray) -> float:
    """The mean over entries x draws."""
    if np.ptp(log_density) < 1e-9:
        return 0.0
    log_weights = (array_stats.power_scale_lw(log_density, power, prob=0.05)[0] for power in _POWERS)
    lower, upper = (np.broadcast_to(np.exp(own), entries.shape) for own in log_weights)
    return float(np.nanmean(array_stats.power_scale_sense(entries, lower, upper, _POWERS[0], _POWERS[1], None, -1)))


def _power_scaling(
    declared: Declared, examples: Any, draws: Sites, simulations: Simulations
) -> dict[str, dict[str, float]]:
    if not declared.is_complete(draws) or not (priors := declared.log_priors(examples, draws)):
        return {}
    densities = {"prior": sum(priors.values()), "likelihood": declared.log_likelihoods(examples, draws).sum(1)}
    found = {}
    for name, own in declared.label_free(declared.shared(draws)).items():
        entries = own.reshape(len(own), -1).T[simulations.entries.get(name, [])].astype(float)
        if len(entries := entries[np.ptp(entries, axis=1) > 0]):
            entries = trees.spaced(entries, min(len(entries), _ENTRIES))
            found[name] = {part: _sensitivity(entries, density) for part, density in densities.items()}
    return found


def _diagnosis(is_conflict: bool, prior: float | None, likelihood: float | None) -> str:
    if is_conflict:
        return "prior-data conflict"
    if prior is None or likelihood is None or prior < _SENSITIVE:
        return "the data decide" if prior is not None else "no conflict"
    return "the prior and the data both matter" if likelihood >= _SENSITIVE else "strong prior, weak likelihood"


def sensitivity_check(
    declared: Declared, examples: Sequence[Any], posteriors: Sequence[Any], simulations: Simulations, seed: int
) -> dict[str, Any]:
    scorer, rng = declared.scorer, Stream.SIMULATIONS.rng(seed, 4)
    each = [
        declared.label_free(declared.shared(scorer.model.draw(scorer.knowledge, own, BATCH, seed)))
        for own in posteriors
    ]
    scaled = _power_scaling(
        declared, examples[0], scorer.model.draw(scorer.knowledge, posteriors[0], _DRAWS, seed), simulations
    )
    rows = []
    for name, simulated in simulations.medians.items():
        real = np.stack([np.median(own[name], 0).ravel()[simulations.entries[name]] for own in each])
        together = np.concatenate([real, simulated])
        shifts = np.mean(standardised(together, together) ** 2, 1) ** 0.5
        z = combined([normal_score(shift, shifts[len(real) :], rng) for shift in shifts[: len(real)]])
        own = {"prior": None, "likelihood": None} | scaled.get(name, {})
        rows.append(
            {"site": name, "passed": z < SURPRISING, **own, "z": z, "diagnosis": _diagnosis(z >= SURPRISING, **own)}
        )
    faults = [f"'{row['site']}' (z = {row['z']:.1f})" for row in rows if not row["passed"]]
    message = (
        f"Prior-data conflict at {', '.join(faults)}: the examples pull the posterior farther than the "
        "prior expects. Widen or move that prior."
        if faults
        else "The examples move the posterior no farther than the prior expects."
    )
    return {"passed": not faults, "message": message, "sites": rows}
