"""`compare`: a model's posterior beside a reference."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from oneshot_jax.config.loading import load_config
from oneshot_jax.fitting.extraction import check_files
from oneshot_jax.inference.method import Budget
from oneshot_jax.training import open_data
from oneshot_jax.workflow import agreement
from oneshot_jax.workflow.agreement import Gap
from oneshot_jax.workflow.choosing import choose, with_usable_inference
from oneshot_jax.workflow.declared import Declared
from oneshot_jax.workflow.held_out import HeldOutClass, chosen_class
from oneshot_jax.workflow.sides import Comparison, Side
from oneshot_jax.workflow.tables import VERDICTS

_FAST_PATH_REMEDY = "Its learn, draw or score is not what it declares: `check_contract` says which."


def _unconverged(side: Side) -> str:
    fit = side.summary.fit
    return f"{fit.method} did not converge: {fit.convergence or 'its weights fall on few draws'}."


def judged(comparison: Comparison, present: np.ndarray) -> Comparison:
    """With its three answers."""
    candidate, reference = sides = comparison.candidate, comparison.reference
    if not reference.summary.fit.converged:
        return replace(
            comparison,
            verdict=[f"No verdict: {_unconverged(reference)}", "Try a longer --max-seconds or another --seed."],
        )
    if candidate.summary.fit.convergence and not candidate.summary.fit.converged:
        return replace(comparison, agrees=False, verdict=[f"It cannot agree: {_unconverged(candidate)}"])
    figures, draws = agreement.figures(*sides), [side.summary.comparable for side in sides]
    most: Any = tuple(side.summary.fit.details.get("effective_draws", np.inf) for side in sides)
    gaps, _ = agreement.worst_first(agreement.gaps(draws[0], draws[1], most))

    def name_of(gap: Gap) -> str:
        return reference.summary.declared.entry_name(gap.site, draws[1][gap.site].shape[2:], gap.place)

    answers = {
        "predictions": agreement.on_predictions(
            [side.scores for side in sides], [side.score_errors for side in sides], present
        ),
        "parameters": agreement.on_parameters(gaps, name_of, candidate.summary.fit.log_weights),
        "evidence": agreement.on_evidence(*(side.summary.fit.log_evidence for side in sides)),
    }
    found = [answer.holds for answer in answers.values() if answer.holds is not None]
    agrees = bool(found) and all(found)
    verdict = [
        f"The posterior from {candidate.name} {'agrees with' if agrees else 'differs from'} "
        f"that from {reference.name}.",
        *(
            f"Good enough for {name}? {VERDICTS[own.holds].capitalize()}: {own.text}."
            for name, own in answers.items()
        ),
    ]
    if not candidate.summary.fit.converged:
        verdict.append(f"{candidate.name} stopped before it had converged.")
    if not agrees:
        verdict.append(getattr(candidate.summary.declared.inference(), "remedy", _FAST_PATH_REMEDY))
    return replace(comparison, verdict=verdict, agreement=figures, answers=answers, agrees=agrees, gaps=gaps)


def compare(
    config: Any,
    data: Any = None,
    *,
    label: str | None = None,
    against: Any = None,
    changes: Mapping[str, Any] | None = None,
) -> Comparison:
    """Learn the class `label` by the config's inference and by a reference, and say whether the two agree.

    `against` is a prior, a model or a config, or a list of them. Each is then set beside the config's own by
    evidence, held-out density and error. Other arguments are as for `fit`.
    """
    config = with_usable_inference(load_config(config, changes))
    check_files(config.features, dataset := open_data(config, data))
    trial = HeldOutClass(dataset, chosen_class(dataset, config, label), config)
    if against:
        return choose(config, trial, against if isinstance(against, list | tuple) else [against])
    scorer = trial.fitter.train(config.features, config.model).factor(config.compare.factor)
    examples, budget = trial.episodes(scorer)[0], Budget(config.seed, config.compare.max_seconds)
    declared = Declared(scorer, scorer.signals(examples))
    candidate = Side.of(declared, examples, trial, budget._replace(seed=config.seed + 1))
    reference = Side.of(declared.reference(), examples, trial, budget)
    if candidate.name == reference.name:
        reference = reference._replace(name=f"{reference.name}, with another seed")
    return judged(
        Comparison(config, trial.label, [*examples, *trial.queries], candidate, reference, []), trial.present
    )
