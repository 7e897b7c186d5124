"""`compare`: a model's fast posterior beside a reference, or one prior beside another."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.config.loading import load_config
from oneshot_jax.config.schema import Config
from oneshot_jax.data.dataset import Dataset
from oneshot_jax.evaluation.detection import halves, shuffled
from oneshot_jax.evaluation.results import versions
from oneshot_jax.fitting.extraction import check_files
from oneshot_jax.fitting.fitter import Fitter
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.inference.summary import Budget, Summary, timed
from oneshot_jax.preprocessing.validation import equal_error_rate
from oneshot_jax.runtime import registry, trees
from oneshot_jax.runtime.errors import OneshotError, note, suggestion
from oneshot_jax.training import open_data
from oneshot_jax.workflow import verdict
from oneshot_jax.workflow.agreement import agreement


class Side(NamedTuple):
    name: str
    summary: Summary
    scores: np.ndarray | None
    error: float | None
    """Equal-error rate on held-out pictures."""

    def as_json(self) -> dict[str, Any]:
        summary, chains = self.summary, self.summary.convergence
        return {
            "name": self.name,
            "method": summary.method,
            "converged": chains is None or chains.converged,
            "max_r_hat": chains.max_r_hat if chains and math.isfinite(chains.max_r_hat) else None,
            "min_ess": chains and chains.min_ess,
            "log_evidence": summary.log_evidence,
            "error": self.error,
            "seconds": summary.seconds,
            **summary.details,
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    config: Config
    scorer: Scorer
    label: str
    candidate: Side
    reference: Side
    agreement: dict[str, Any]
    """Empty unless every sampler converged."""
    verdict: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "class": self.label,
            "verdict": " ".join(self.verdict) if self.agreement else None,
            "message": " ".join(self.verdict),
            "candidate": self.candidate.as_json(),
            "reference": self.reference.as_json(),
            "agreement": self.agreement,
            "config": self.config.table(),
            "versions": versions(),
        }


def _chosen_class(dataset: Dataset, config: Config, name: str | None) -> str:
    if name is None:
        return (dataset.matching(*config.protocol.named_classes()) or dataset.classes)[0]
    if not (found := dataset.matching(name)):
        raise OneshotError(f"The data has no class '{name}'. {suggestion(name, dataset.classes)}")
    return found[0]


class _Trial:
    """One class with held-out pictures, none of which a fit has seen."""

    def __init__(self, dataset: Dataset, label: str, config: Config):
        dataset.require(classes=3 if dataset.background else 4, pictures=1, purpose="Comparing")
        dataset.only([label]).require(classes=1, pictures=config.compare.shots + 1, purpose="Comparing")
        self.settings, known = config.compare, dataset.without([label])
        for_fitting, absent = halves(dataset.background, 0)
        if not absent:
            rivals = known.classes[: max(len(known.classes) // 10, 1)]
            known, absent = known.without(rivals), shuffled(known.only(rivals).pictures, config.seed)
        own = shuffled(dataset.only([label]).pictures, config.seed)
        held_out = min(self.settings.queries, len(own) - self.settings.shots)
        self.teaching = own[held_out:][: self.settings.shots * self.settings.episodes]
        self.queries = own[:held_out] + absent[: self.settings.queries]
        self.present = np.arange(len(self.queries)) < held_out
        self.fitter = Fitter(replace(known.within(config.data.known_pictures), background=for_fitting), config.seed)

    def episodes(self, scorer: Scorer) -> list[Any]:
        codes, shots = scorer.codes(self.teaching), self.settings.shots
        rows = scorer.usable(codes, np.arange(len(self.teaching)))
        if len(rows) < shots:
            raise OneshotError(f"Only {len(rows)} pictures can serve as examples, and {shots} are needed.")
        return [trees.take(codes, rows[start : start + shots]) for start in range(0, len(rows) - shots + 1, shots)]

    def side(
        self, name: str | None, scorer: Scorer, infer: Callable[..., Summary], examples: Any, budget: Budget
    ) -> Side:
        summary = timed(lambda: infer(scorer.knowledge, examples, budget))
        scores = summary.score and np.asarray(summary.score(scorer.codes(self.queries)), float)
        if scores is not None and np.isnan(scores).any():
            raise OneshotError(f"{summary.method} gave scores that are NaN.")
        return Side(
            name or summary.method,
            summary,
            scores,
            None if scores is None else equal_error_rate(scores[self.present], scores[~self.present]),
        )


def _with_other_prior(config: Config, against: Any) -> Config:
    if not hasattr(config.model, "prior"):
        raise OneshotError(f"The model '{config.model.kind}' has no prior setting to compare.")
    if isinstance(against, str) and (against in registry.names("priors") or ":" in against[2:]):
        return config.with_changes({"prior": {"kind": against}})
    other = load_config(against).model
    if type(other) is not type(config.model):
        raise OneshotError(
            f"Priors can be compared only within one model, not '{config.model.kind}' and '{other.kind}'."
        )
    model = config.model.replace(
        **{name: getattr(other, name) for name in ("prior", "inference") if hasattr(other, name)}
    )
    if model != other:
        note("Only the prior and inference of the second config are used, so that evidence is comparable.")
    return config.replace(model=model)


def compare(
    config: Any,
    data: Any = None,
    *,
    label: str | None = None,
    against: Any = None,
    changes: Mapping[str, Any] | None = None,
) -> Comparison:
    """Learn the class `label` twice from the same examples, and measure how the posteriors differ.

    `against` is a second config, or a prior's name. Each prior then gets its reference posterior, so that
    no approximation is mistaken for its effect. Other arguments are as for `fit`.
    """
    config = load_config(config, changes)
    configs = [config] if against is None else [config, _with_other_prior(config, against)]
    check_files(config.features, dataset := open_data(config, data))
    trial = _Trial(dataset, label := _chosen_class(dataset, config, label), config)
    budget = Budget(config.seed, config.compare.max_seconds / len(configs))
    scorers, sides = [trial.fitter.train(one.features, one.model) for one in configs], []
    for position, scorer in enumerate(scorers):
        model: Any = scorer.model
        episodes = trial.episodes(scorer)
        if against is None:
            sides += [
                trial.side(None, scorer, infer, episodes[0], budget) for infer in (model.summarise, model.reference)
            ]
            continue
        name = f"the {('first', 'second')[position]} prior ({model.prior.kind})"
        errors = [trial.side(name, scorer, model.summarise, examples, budget).error for examples in episodes]
        side = trial.side(name, scorer, model.reference, episodes[0], budget)
        sides.append(side._replace(error=None if None in errors else float(np.mean(np.array(errors)))))
    first, second = sides
    if stuck := [facts for side in sides if not (facts := side.as_json())["converged"]]:
        return Comparison(config, scorers[0], label, first, second, {}, [verdict.unconverged(stuck[-1])])
    found = agreement(first.summary, second.summary, [side.scores for side in sides if side.scores is not None])
    sentences = (verdict.on_methods if against is None else verdict.on_priors)(
        first.as_json(), second.as_json(), found
    )
    return Comparison(config, scorers[0], label, first, second, found, sentences)
