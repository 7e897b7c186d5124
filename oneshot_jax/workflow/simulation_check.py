"""Simulation-based calibration (Talts and others, 2018; Modrak and others, 2023).

If inference is right, the values that drew a class rank uniformly among the draws of its posterior.
"""

from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import stats

from oneshot_jax.inference.chains import distinct_entries
from oneshot_jax.inference.method import Sites
from oneshot_jax.programs.simulation import simulate
from oneshot_jax.programs.structure import Role
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.progress import track
from oneshot_jax.runtime.streams import Stream
from oneshot_jax.workflow.declared import BATCH, Declared
from oneshot_jax.workflow.summary import LOG_LIKELIHOOD
from oneshot_jax.workflow.surprise import uniform_rank

_FALSE_ALARMS = 0.005
_ENTRIES = 16  # Of each site, that are also tested one by one.


class Simulations(NamedTuple):
    """By site: simulated classes x its entries."""

    ranks: Sites
    medians: Sites
    """Of each posterior."""
    entries: Sites
    """The flat places that those are of."""


def run_simulations(declared: Declared, like: Any, count: int, seed: int) -> Simulations:
    scorer, rng = declared.scorer, Stream.SIMULATIONS.rng(seed, 3)
    truths, examples = simulate(declared.program, like, count, trees.length(like), seed)
    each = [trees.take(examples, number) for number in range(trees.length(examples))]
    encoded = declared.for_scorer(trees.merged_chains(examples))
    shots = trees.length(like)
    posteriors = scorer.learn_many(
        [trees.take(encoded, slice(n * shots, (n + 1) * shots)) for n in range(len(each))]
    )
    comparable, ranks, medians = declared.label_free(truths), [], []
    for number, posterior in enumerate(track(posteriors, "Ranking", len(posteriors))):
        draws = declared.shared(scorer.model.draw(scorer.knowledge, posterior, BATCH, seed + number))
        drawn, truth = declared.label_free(draws), trees.take(comparable, number)
        if declared.is_complete(draws) and not declared.structure.having(Role.CONTINUOUS, local=True):
            true = trees.take(truths, slice(number, number + 1))
            truth[LOG_LIKELIHOOD] = declared.log_likelihoods(each[number], true).sum()
            drawn[LOG_LIKELIHOOD] = declared.log_likelihoods(each[number], draws).sum(1)
        ranks.append(
            {name: uniform_rank(truth[name], own, rng).ravel() for name, own in drawn.items() if name in truth}
        )
        medians.append({name: np.median(own, 0).ravel() for name, own in drawn.items() if name in comparable})
    entries = {name: distinct_entries(own[None]) for name, own in comparable.items()} | {
        LOG_LIKELIHOOD: np.zeros(1, int)
    }
    ranked, middles = (
        {name: own[:, entries[name]] for name, own in trees.stack(found).items() if len(entries[name])}
        for found in (ranks, medians)
    )
    return Simulations(ranked, middles, entries)


def _p_values(ranks: np.ndarray) -> dict[str, float]:
    """Entries of one class may depend on each other, but classes do not."""
    some = ranks[:, np.linspace(0, ranks.shape[1] - 1, min(ranks.shape[1], _ENTRIES), dtype=int)]
    bias, width = (stats.ttest_1samp(own.mean(1), 0) for own in (ranks - 0.5, abs(ranks - 0.5) - 0.25))
    return {
        "too narrow" if width.statistic > 0 else "too wide": float(width.pvalue),
        "too low" if bias.statistic > 0 else "too high": float(bias.pvalue),
        "of the wrong shape": float(min(array_stats.uniformity_test(some.T)[0].min() * some.shape[1], 1)),
    }


def simulation_check(simulations: Simulations, method: str) -> dict[str, Any]:
    rows, faults = [], []
    for name, ranks in simulations.ranks.items():
        p_values = {fault: min(p * 3 * len(simulations.ranks), 1.0) for fault, p in _p_values(ranks).items()}
        failed = [fault for fault, p in p_values.items() if p < _FALSE_ALARMS]
        coverage = float(np.mean(abs(ranks - 0.5) < 0.45))
        rows.append({"site": name, "passed": not failed, "p_value": min(p_values.values()), "coverage": coverage})
        faults += [
            f"{fault} for '{name}' (its 90% intervals hold the truth {coverage:.0%} of the time)"
            for fault in failed[:1]
        ]
    count = len(next(iter(simulations.ranks.values())))
    found = "; and ".join(faults) or "calibrated"
    message = f"On {count} classes drawn from the prior, the posteriors from {method} are {found}."
    return {"passed": not faults, "message": message, "simulations": count, "sites": rows}
