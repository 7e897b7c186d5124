"""How far one posterior is from another, and whether that is near enough.

A question is answered "no" when a gap passes its tolerance by more than Monte Carlo error can explain.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy import special

from oneshot_jax.inference.chains import distinct_entries
from oneshot_jax.inference.method import LogEvidence
from oneshot_jax.runtime import trees

LEVEL = 0.9
TOLERANCES = {"mean": 0.1, "spread": np.log(1.1), "distribution": 0.05}
"""In the reference's standard deviations, as a log ratio, and as the largest gap between the two CDFs."""
_FALSE_ALARMS = 0.01
_EVIDENCE_NATS, _EVEN_WEIGHTS = 0.5, 0.25
_PREDICTION_NATS, _PREDICTION_SHARE = 0.25, 0.02
_RULED_OUT = -10  # Log Bayes factors below this lead to the same decision.


class Answer(NamedTuple):
    holds: bool | None
    """`None` if it could not be judged."""
    text: str
    gap: float | None = None
    error: float | None = None
    """The gap's Monte Carlo standard error."""
    tolerance: float | None = None


class Gap(NamedTuple):
    site: str
    place: int
    measure: str
    value: float
    error: float

    def excess(self, errors: float) -> float:
        """Over 1, it is too large even after this many standard errors are allowed."""
        return (abs(self.value) - errors * self.error) / TOLERANCES[self.measure]


def _columns(block: np.ndarray) -> np.ndarray:
    """Entries x chains x draws."""
    return np.moveaxis(block.reshape(*block.shape[:2], -1), 2, 0).astype(float)


def _effective(draws: np.ndarray, most: float) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(min(np.nan_to_num(array_stats.ess(draws, method="mean"), nan=most), draws.size, most))


def _gaps_of_entry(pair: list[np.ndarray], most: tuple[float, float]) -> dict[str, tuple[float, float]]:
    pooled = np.sort(np.concatenate([own.ravel() for own in pair]))
    cdfs = [np.searchsorted(np.sort(own.ravel()), pooled, "right") / own.size for own in pair]
    # Clipped, since a heavy tail's moments would be all noise.
    pair = [own.clip(*pooled[[len(pooled) // 200, -1 - len(pooled) // 200]]) for own in pair]
    sizes = [_effective(own, limit) for own, limit in zip(pair, most, strict=True)]
    found = {"distribution": (abs(cdfs[0] - cdfs[1]).max(), 0.6 * (1 / sizes[0] + 1 / sizes[1]) ** 0.5)}
    if (pooled == pooled.round()).all() or not (spread := pair[1].std()):
        return found
    squares = [(own - own.mean()) ** 2 + (1e-6 * spread) ** 2 for own in pair]
    of_means = sum(own.var() / size for own, size in zip(pair, sizes, strict=True))
    of_spreads = sum(
        own.var() / own.mean() ** 2 / 4 / _effective(own, limit) for own, limit in zip(squares, most, strict=True)
    )
    return found | {
        "mean": ((pair[0].mean() - pair[1].mean()) / spread, of_means**0.5 / spread),
        "spread": (np.log(squares[0].mean() / squares[1].mean()) / 2, of_spreads**0.5),
    }


def gaps(
    candidate: Mapping[str, np.ndarray], reference: Mapping[str, np.ndarray], most: tuple[float, float]
) -> list[Gap]:
    """For every entry of every site that both have. `most` caps each one's effective number of draws."""
    found = []
    for site in (site for site in reference if site in candidate):
        first, second = _columns(candidate[site]), _columns(reference[site])
        together = np.concatenate([trees.merged_chains(own[site]) for own in (candidate, reference)])
        for place in distinct_entries(together[None]):
            own = _gaps_of_entry([first[place], second[place]], most)
            found += [Gap(site, int(place), measure, *map(float, gap)) for measure, gap in own.items()]
    return found


def worst_first(found: list[Gap]) -> tuple[list[Gap], float]:
    """Also the number of standard errors that the worst of so many may reach by chance."""
    errors = float(-special.ndtri(_FALSE_ALARMS / 2 / max(len(found), 1)))
    is_moment = {measure: measure != "distribution" for measure in TOLERANCES}
    return sorted(
        found, key=lambda gap: (gap.excess(errors) > 1 and is_moment[gap.measure], gap.excess(errors)), reverse=True
    ), errors


def block_figures(candidate: np.ndarray, reference: np.ndarray) -> dict[str, float]:
    candidate, reference = (own.reshape(len(own), -1).T for own in (_columns(candidate), _columns(reference)))
    # Where one is constant, as a label of which there is no doubt, the other's spread is the yardstick.
    spreads = candidate.std(0), reference.std(0)
    yardstick = np.where(spreads[1] > 0, spreads[1], np.where(spreads[0] > 0, spreads[0], 1))
    distances = np.abs(candidate.mean(0) - reference.mean(0)) / yardstick
    low, high = np.quantile(candidate, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0)
    return {
        "parameters": len(distances),
        "mean_gap": float(distances.mean()),
        "max_mean_gap": float(distances.max()),
        "spread_ratio": float(np.median(np.where(spreads[1] > 0, spreads[0] / yardstick, 1))),
        "coverage": float(np.mean((reference >= low) & (reference <= high))),
    }


def pareto_k(log_weights: np.ndarray) -> float | None:
    """PSIS's k-hat. Above 0.7, the approximation misses mass that reweighting cannot restore."""
    if np.ptp(np.sort(log_weights)[-len(log_weights) // 10 :]) < 0.1:
        return 0.0  # The heaviest weights are all but equal, and there is no tail to fit.
    try:
        # ArviZ's routine is written for leave-one-out, and negates what it is given.
        k_hat = float(array_stats.psislw(-log_weights)[1])
    except ValueError:
        return None  # Its tail is all ties.
    return k_hat if np.isfinite(k_hat) else None


def on_parameters(found: list[Gap], name_of: Callable[[Gap], str], log_weights: np.ndarray | None = None) -> Answer:
    if not found:
        return Answer(None, "the two have no site in common that varies")
    (worst, *_), errors = worst_first(found)
    how = {
        "mean": f"is {abs(worst.value):.2f} ± {worst.error:.2f} standard deviations off",
        "spread": f"has {(ratio := np.exp(worst.value)):.2f} ± {ratio * worst.error:.2f} times the right spread",
        "distribution": f"has a CDF that is off by {worst.value:.2f} ± {worst.error:.2f}",
    }[worst.measure]
    text = f"of {len({gap[:2] for gap in found})} quantities the worst, {name_of(worst)}, {how}"
    # A tail can be heavy in shape and still hold nothing, where the weights are nearly all equal.
    k_hat = pareto_k(log_weights) if log_weights is not None and log_weights.std() > _EVEN_WEIGHTS else None
    misses_mass = k_hat is not None and k_hat > 0.7
    if misses_mass:
        text += f"; a k-hat of {k_hat:.2f} says that it misses part of the posterior"
    holds = bool(worst.excess(errors) <= 1 and not misses_mass)
    return Answer(holds, text, abs(worst.value), worst.error, float(TOLERANCES[worst.measure]))


def _judged(text: str, gap: float, error: float, tolerance: float) -> Answer:
    if gap - 2.5 * error > tolerance:
        return Answer(False, text, gap, error, tolerance)
    if error > tolerance:
        return Answer(None, f"{text}, which is too uncertain to judge", gap, error, tolerance)
    return Answer(True, text, gap, error, tolerance)


def on_predictions(scores: list[np.ndarray], errors: list[np.ndarray], present: np.ndarray) -> Answer:
    """The class's own held-out pictures and the others are judged apart, and the worse counts."""
    first, second = (np.maximum(own, _RULED_OUT) for own in scores)
    error, answers = np.hypot(*errors) * (np.maximum(first, second) > _RULED_OUT), []
    for whose, rows in (("the class's", present), ("other", ~present)):
        gap, noise = float(abs(first - second)[rows].mean()), float(error[rows].mean())
        text = f"log Bayes factors of {whose} held-out pictures differ by {gap:.2f} ± {noise:.2f} nats on average"
        answers.append(
            _judged(text, gap, noise, _PREDICTION_NATS + _PREDICTION_SHARE * float(abs(second)[rows].mean()))
        )
    return max(answers, key=lambda own: ({False: 2, None: 1, True: 0}[own.holds], own.gap))


def on_evidence(candidate: LogEvidence | None, reference: LogEvidence | None) -> Answer:
    if candidate is None or reference is None:
        return Answer(None, f"the {'method' if candidate is None else 'reference'} gives none")
    lead, error = reference.value - candidate.value, float(np.hypot(candidate.error, reference.error))
    what, side = "bound" if candidate.is_bound else "estimate", "under" if lead > 0 else "over"
    return _judged(
        f"its {what} is {abs(lead):.2f} ± {error:.2f} nats {side} the reference's", abs(lead), error, _EVIDENCE_NATS
    )


def figures(first: Any, second: Any) -> dict[str, Any]:
    """Plain measures of two `Side`s, which no verdict rests on."""
    own, other = first.summary, second.summary
    shared = [
        name
        for name, block in own.comparable.items()
        if np.shape(other.comparable.get(name))[2:] == block.shape[2:] and name in other.comparable
    ]
    found: dict[str, Any] = {
        "blocks": {name: block_figures(own.comparable[name], other.comparable[name]) for name in shared}
    }
    fits = own.fit, other.fit
    if fits[0].assignments is not None and np.shape(fits[1].assignments) == fits[0].assignments.shape:
        found["assignments"] = {
            "overlap": float(np.minimum(fits[0].assignments, fits[1].assignments).sum(-1).mean()),
            "same_likeliest": float(np.mean(fits[0].assignments.argmax(-1) == fits[1].assignments.argmax(-1))),
        }
    if fits[0].log_evidence and fits[1].log_evidence:
        found["log_evidence_gap"] = fits[1].log_evidence.value - fits[0].log_evidence.value
    if fits[0].log_weights is not None:
        found["psis_k_hat"] = pareto_k(fits[0].log_weights)
    if (possible := np.isfinite([first.scores, second.scores]).all(0)).any():
        a, b = first.scores[possible], second.scores[possible]
        correlation = float(np.corrcoef(a, b)[0, 1]) if np.ptp(a) and np.ptp(b) else None
        found["log_bayes_factors"] = {"mean_gap": float(np.abs(a - b).mean()), "correlation": correlation}
    return found
