"""Do held-out pictures look like those that the model draws?"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from oneshot_jax.inference.method import Sites
from oneshot_jax.programs.simulation import CannotSimulate, replicate
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.streams import Stream
from oneshot_jax.workflow.declared import BATCH, Declared
from oneshot_jax.workflow.surprise import SURPRISING, combined, normal_score, standardised

_MOST_HELD_OUT = 20
# Codes that are not vectors are judged by their scores, which cost far more.
_SCORED_DRAWS, _MOST_SCORED, _TRIES = 100, 3, 16
_MEANINGS = {
    "location": ("lie nearer to what the model expects", "lie farther from what the model expects"),
    "spread": ("vary less", "vary more"),
    "tails": ("have lighter tails", "have heavier tails"),
    "correlation": ("vary in more directions", "vary in fewer directions"),
}


def _statistics(residuals: Float[np.ndarray, "sets pictures dimensions"]) -> dict[str, np.ndarray]:
    def log_mean(values: np.ndarray) -> np.ndarray:
        return np.log(values.mean((1, 2)) + 1e-300)

    centre = residuals.mean(1, keepdims=True)
    own, found = residuals - centre, {"location": log_mean(centre**2)}
    if residuals.shape[1] < 3:
        return found | {"tails": log_mean(residuals**4) - 2 * log_mean(residuals**2)}
    spread = log_mean(own**2)
    return found | {
        "spread": spread,
        "tails": log_mean(own**4) - 2 * spread,
        "correlation": log_mean((own @ own.mT) ** 2) - 2 * spread,
    }


def _sets(
    declared: Declared, held_out: Any, draws: Sites, posterior: Any, seed: int
) -> Float[np.ndarray, "sets pictures dimensions"]:
    """The held-out pictures, then as many for each draw."""
    if isinstance(held_out, np.ndarray):
        held_out = held_out[:_MOST_HELD_OUT]
        drawn, _ = replicate(declared.program, held_out, draws, BATCH, len(held_out), seed)
        return np.concatenate([held_out[None], drawn]).reshape(1 + BATCH, len(held_out), -1).astype(float)
    count = min(trees.length(held_out), _MOST_SCORED)
    drawn, is_possible = replicate(
        declared.program, held_out, trees.take(draws, slice(_SCORED_DRAWS)), _SCORED_DRAWS, count * _TRIES, seed
    )
    if len(enough := np.flatnonzero(is_possible.sum(1) >= count)) < _SCORED_DRAWS // 5 or posterior is None:
        raise CannotSimulate("Too few of the pictures that the model draws are possible, or can be scored.")
    drawn = trees.take(drawn, (enough[:, None], np.argsort(~is_possible[enough], kind="stable")[:, :count]))
    codes = trees.concatenate([trees.take(held_out, slice(count)), trees.merged_chains(drawn)])
    return declared.scorer.raw(posterior, declared.for_scorer(codes)).reshape(-1, count, 1)


def predictive_check(
    declared: Declared, held_out: Sequence[Any], posteriors: Sequence[Any], seed: int
) -> dict[str, Any]:
    """A prior may be wider than the data, so it fails only where the pictures lie beyond what it draws."""
    scorer, rng = declared.scorer, Stream.SIMULATIONS.rng(seed, 2)
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    for number, (own, posterior) in enumerate(zip(held_out, posteriors, strict=True)):
        draws = declared.shared(scorer.model.draw(scorer.knowledge, posterior, BATCH, seed))
        for stage, given, under in (("posterior", draws, posterior), ("prior", {}, scorer.untaught())):
            try:
                sets = _sets(declared, own, given, under, seed + number)
            except CannotSimulate:
                if stage == "posterior" and isinstance(own, np.ndarray):
                    raise
                continue
            for name, values in _statistics(standardised(sets, sets, (0, 1))).items():
                scores[stage, name].append(normal_score(values[0], values[1:], rng))
    if not scores:
        raise CannotSimulate("Too few of the pictures that the model draws are possible.")
    rows: list[dict[str, Any]] = [
        {"stage": stage, "statistic": name, "z": combined(own)} for (stage, name), own in scores.items()
    ]
    faults = []
    for row in rows:
        is_one_sided = row["stage"] == "prior"
        row["passed"] = (row["z"] if is_one_sided else abs(row["z"])) < SURPRISING
        if not row["passed"]:
            faults.append(
                f"{_MEANINGS[row['statistic']][row['z'] > 0]} than the {row['stage']}'s draws (z = {row['z']:.1f})"
            )
    message = (
        f"Held-out pictures {'; and '.join(faults) or 'look like those that the prior and the posterior draw'}."
    )
    return {"passed": not faults, "message": message, "statistics": rows}
