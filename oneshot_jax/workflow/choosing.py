"""`compare --against`: priors and models side by side on the same examples."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.config import shipped
from oneshot_jax.config.loading import load_config
from oneshot_jax.config.schema import Config
from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.inference.conjugate import ConjugateInference
from oneshot_jax.inference.method import Budget, named
from oneshot_jax.model import Model, Prior
from oneshot_jax.plugin import Origin, find
from oneshot_jax.preprocessing.validation import equal_error_rate
from oneshot_jax.preprocessing.whitened import WhitenedModel
from oneshot_jax.runtime import registry
from oneshot_jax.runtime.errors import OneshotError, note
from oneshot_jax.runtime.streams import Stream
from oneshot_jax.workflow import agreement, tables
from oneshot_jax.workflow.declared import Declared
from oneshot_jax.workflow.held_out import HeldOutClass
from oneshot_jax.workflow.sides import Comparison, Side

_RESAMPLES, _PRECISE_NATS = 400, 0.3


def _with_model(config: Config, table: dict[str, Any]) -> Config:
    """It whitens as the config's model does, where both do, so that their densities can be compared."""
    other = config.with_changes({"model": table})
    shared = (WhitenedModel.model_fields.keys() - Model.model_fields.keys()) | {"whiten"}
    settings = {name: value for name, value in config.model if name in shared and hasattr(other.model, name)}
    return config.with_changes({"model": table | settings})


def _rival(config: Config, against: Any) -> tuple[str, Config]:
    """A prior replaces the config's. A model replaces its model, and a config its features too."""
    name = getattr(against, "__name__", None) if callable(against) else str(against)
    if isinstance(against, str) and against not in shipped.configs():
        local = find("priors", against, Origin()) if re.fullmatch(r"[\w.]+:\w+", against) else None
        if against in registry.names("priors") or (isinstance(local, type) and issubclass(local, Prior)):
            return against, config.with_changes({"prior": {"kind": against}})
        if local or against in registry.names("models"):
            return against, _with_model(config, {"kind": against})
    if callable(against):
        return str(name), _with_model(config, {"kind": "program", "program": against})
    other = load_config(against)
    name = f"{other.model.kind}, {other.model.prior.kind}" if isinstance(against, Mapping | Config) else name
    if other.features.array_rank == config.features.array_rank:
        return str(name), config.replace(features=other.features, model=other.model)
    if type(other.model) is type(config.model):
        note(f"{name} takes another kind of data, so only its prior and inference are used.")
        return str(name), config.replace(
            model=config.model.replace(prior=other.model.prior, inference=other.model.inference)
        )
    return str(name), config.replace(model=other.model)


def with_usable_inference(config: Config) -> Config:
    model = config.model
    if isinstance(model.inference, ConjugateInference) and not model.keeps_conjugacy():
        note(f"{model.inference.title} needs a conjugate prior, so another method takes its place.")
        return config.replace(model=model.replace(inference=None))
    return config


class _Contender(NamedTuple):
    name: str
    method: str
    scores: np.ndarray
    """Episodes x queries, by its own inference."""
    reference: Side | None
    units: list[np.ndarray]
    log_densities: np.ndarray | None
    """Episodes x the class's own queries."""


def _for_evidence(declared: Declared, examples: Sequence[Picture], trial: HeldOutClass, budget: Budget) -> Side:
    """By importance sampling where that is precise, since a sampler takes far longer."""
    if declared.model.judge is None and getattr(declared.model, "usual_judge", "nuts") == "nuts":
        side = Side.of(declared.under(named("importance")), examples, trial, budget)
        if side.summary.fit.converged and getattr(side.summary.fit.log_evidence, "error", np.inf) < _PRECISE_NATS:
            return side
    return Side.of(declared.reference(), examples, trial, budget)


def _contender(
    name: str,
    scorer: Scorer,
    config: Config,
    trial: HeldOutClass,
    episodes: Sequence[Sequence[Picture]],
    budget: Budget,
) -> _Contender:
    queries = scorer.signals(trial.queries)

    def scores_of(scorer: Scorer) -> np.ndarray:
        return scorer.raw_many(scorer.learn_many([scorer.codes(own) for own in episodes]), scorer.encode(queries)).T

    scores, factor = scores_of(scorer), scorer.factor(config.compare.factor)
    if not factor.model.defines("declare"):
        return _Contender(name, "its own learn", scores, None, [], None)
    declared = Declared(factor, scorer.signals(episodes[0]))
    reference, codes = _for_evidence(declared, episodes[0], trial, budget), declared.codes(queries)
    densities = (scores if factor is scorer else scores_of(factor)) + declared.log_denominators(codes)
    return _Contender(
        name,
        declared.method(),
        scores,
        reference._replace(name=name),
        declared.units(codes),
        densities[:, trial.present],
    )


def _same_units(first: _Contender, other: _Contender) -> bool:
    """Densities of different codes, such as whitened and plain ones, cannot be compared."""
    own, theirs = first.units, other.units
    alike = (a.shape == b.shape and np.allclose(a, b, atol=1e-4) for a, b in zip(own, theirs, strict=False))
    return bool(own) and len(own) == len(theirs) and all(alike)


def _figure(
    method: str, value: float | None, difference: float | None = None, interval: Any = None
) -> dict[str, Any]:
    return {
        "method": method,
        "value": value,
        "difference": difference,
        "interval": interval and list(map(float, interval)),
    }


def _paired(
    method: str, measure: Any, own: np.ndarray, first: np.ndarray | None, groups: list[np.ndarray], seed: int
) -> dict[str, Any]:
    """A bootstrap over sets of examples and, within each group, over queries."""
    if first is None:
        return _figure(method, measure(own, *groups))
    rng, differences = Stream.RESAMPLES.rng(seed), []
    for _ in range(_RESAMPLES):
        episodes, drawn = rng.choice(len(own), len(own)), [rng.choice(rows, len(rows)) for rows in groups]
        differences.append(measure(own[episodes], *drawn) - measure(first[episodes], *drawn))
    value = measure(own, *groups)
    return _figure(
        method, value, value - measure(first, *groups), np.quantile(differences, [0.025, 0.975]).tolist()
    )


def _error(scores: np.ndarray, same: np.ndarray, different: np.ndarray) -> float:
    return float(np.mean([equal_error_rate(own[same], own[different]) for own in scores]))


def _row(own: _Contender, first: _Contender, present: np.ndarray, seed: int) -> dict[str, Any]:
    is_rival, sides = own is not first, [np.flatnonzero(side) for side in (present, ~present)]
    row = {
        "name": own.name,
        "error": _paired(own.method, _error, own.scores, first.scores if is_rival else None, sides, seed),
        "log_predictive_density": _figure(own.method, None),
        "log_evidence": _figure(own.reference.summary.method if own.reference else "", None),
    }
    is_paired = is_rival and _same_units(first, own)
    if is_rival and not is_paired:
        return row
    if own.log_densities is not None:
        base = first.log_densities if is_paired else None
        finite = np.flatnonzero(np.isfinite(own.log_densities + (0 if base is None else base)).all(0))
        if len(finite):
            mean = lambda densities, rows: float(densities[:, rows].mean())  # noqa: E731
            row["log_predictive_density"] = _paired(own.method, mean, own.log_densities, base, [finite], seed)
    evidences = [
        one.reference and one.reference.summary.fit.converged and one.reference.summary.fit.log_evidence
        for one in (own, first)
    ]
    if evidence := evidences[0]:
        row["log_evidence"]["value"] = evidence.value  # type: ignore[index]
        if is_paired and (base_evidence := evidences[1]):
            lead, margin = (
                evidence.value - base_evidence.value,
                1.96 * float(np.hypot(evidence.error, base_evidence.error)),
            )
            row["log_evidence"] |= {"difference": lead, "interval": [lead - margin, lead + margin]}  # type: ignore[operator]
    return row


def _sentences(first: _Contender, own: _Contender, row: dict[str, Any]) -> list[str]:
    found = []
    if (lead := row["log_evidence"]["difference"]) is not None:
        found.append(
            f"The examples favour {own.name if lead > 0 else first.name} by {abs(lead):.1f} nats of log evidence."
        )
    elif own.reference and not _same_units(first, own):
        found.append(f"{own.name} and {first.name} describe different codes, so only their errors can be compared.")
    found.append(f"With {own.name}, held-out error changes by {tables.difference(row['error'], '+.1%')}.")
    if density := tables.difference(row["log_predictive_density"]):
        found.append(f"A held-out picture's log density changes by {density}.")
    return found


def choose(config: Config, trial: HeldOutClass, against: Sequence[Any]) -> Comparison:
    rivals = [_rival(config, one) for one in against]
    is_of_priors = (
        all(type(other.model) is type(config.model) for _, other in rivals)
        and config.model.prior.kind != "as-declared"
    )
    configs = [(f"the config's {config.model.prior.kind if is_of_priors else config.model.kind}", config), *rivals]
    usable = [with_usable_inference(own) for _, own in configs]
    scorers = [trial.fitter.train(own.features, own.model) for own in usable]
    for scorer in scorers:
        trial.teaching = [picture for episode in trial.episodes(scorer) for picture in episode]
    episodes, budget = trial.episodes(scorers[0]), Budget(config.seed, config.compare.max_seconds / len(configs))
    first, *others = contenders = [
        _contender(name, scorer, config, trial, episodes, budget)
        for (name, _), scorer in zip(configs, scorers, strict=True)
    ]
    if first.reference is None:
        raise OneshotError(
            f"The model '{config.model.kind}' is not declared as a generative model. Put it in --against."
        )
    rows = [_row(own, first, trial.present, config.seed) for own in contenders]
    verdict = [line for own, row in zip(others, rows[1:], strict=True) for line in _sentences(first, own, row)]
    sides = [own.reference for own in contenders if own.reference]
    stuck = [side for side in sides if not side.summary.fit.converged]
    verdict += [
        f"For {side.name}, {side.summary.method} did not converge, so there is no evidence." for side in stuck
    ]
    figures = {} if stuck else agreement.figures(sides[0], sides[:2][-1])
    if not _same_units(first, others[0]):
        figures.pop("log_evidence_gap", None)
    return Comparison(
        config,
        trial.label,
        [*episodes[0], *trial.queries],
        sides[0],
        sides[:2][-1],
        verdict,
        figures,
        contenders=rows,
    )
