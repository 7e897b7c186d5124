"""The two posteriors of a comparison, and what was found about them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oneshot_jax.config.schema import Config
from oneshot_jax.data.pictures import Picture
from oneshot_jax.evaluation.results import versions
from oneshot_jax.fitting.scorer import Scorer
from oneshot_jax.inference.method import Budget
from oneshot_jax.preprocessing.validation import equal_error_rate
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.notebook import html_table
from oneshot_jax.workflow import tables
from oneshot_jax.workflow.agreement import Answer, Gap
from oneshot_jax.workflow.declared import Declared
from oneshot_jax.workflow.held_out import HeldOutClass
from oneshot_jax.workflow.summary import Summary


class Side(NamedTuple):
    name: str
    summary: Summary
    scores: np.ndarray
    score_errors: np.ndarray
    error: float
    """Equal-error rate on held-out pictures."""

    @classmethod
    def of(cls, declared: Declared, examples: Sequence[Picture], trial: HeldOutClass, budget: Budget) -> Side:
        summary = Summary.of(declared, declared.codes(declared.scorer.signals(examples)), budget)
        scores, errors = summary.scores(declared.codes(declared.scorer.signals(trial.queries)))
        if np.isnan(scores).any():
            raise OneshotError(f"{summary.method} gave scores that are NaN.")
        return cls(
            summary.method, summary, scores, errors, equal_error_rate(scores[trial.present], scores[~trial.present])
        )

    @property
    def scorer(self) -> Scorer:
        return self.summary.declared.scorer

    @property
    def posterior(self) -> Any:
        return self.summary.posterior

    def as_json(self) -> dict[str, Any]:
        fit, chains, evidence = self.summary.fit, self.summary.fit.convergence, self.summary.fit.log_evidence
        return {
            "name": self.name,
            "method": fit.method,
            "converged": fit.converged,
            "max_r_hat": chains.max_r_hat if chains and math.isfinite(chains.max_r_hat) else None,
            "min_ess": chains and chains.min_ess,
            "min_tail_ess": chains and chains.min_tail_ess,
            "log_evidence": evidence and evidence.value,
            "log_evidence_error": evidence and evidence.error,
            "log_evidence_is_bound": evidence and evidence.is_bound,
            "error": self.error,
            "seconds": self.summary.seconds,
            **fit.details,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `compare` gives."""

    config: Config
    label: str
    pictures: Sequence[Picture]
    """The examples, then the queries."""
    candidate: Side
    reference: Side
    verdict: list[str]
    agreement: dict[str, Any] = field(default_factory=dict)
    """Empty unless every sampler converged."""
    answers: dict[str, Answer] = field(default_factory=dict)
    """On predictions, parameters and evidence."""
    agrees: bool | None = None
    """Whether every answer that could be judged holds. `None` without a converged reference, or with `against`."""
    gaps: Sequence[Gap] = ()
    """The worst first."""
    contenders: Sequence[dict[str, Any]] = ()
    """With `against`: each prior or model, and its differences from the first."""

    @property
    def scorer(self) -> Scorer:
        return self.candidate.scorer

    def as_json(self) -> dict[str, Any]:
        return {
            "class": self.label,
            "agrees": self.agrees,
            "answers": {name: answer._asdict() for name, answer in self.answers.items()},
            "verdict": " ".join(self.verdict) if self.agreement else None,
            "message": " ".join(self.verdict),
            "candidate": self.candidate.as_json(),
            "reference": self.reference.as_json(),
            "agreement": self.agreement,
            "contenders": list(self.contenders),
            "config": self.config.table(),
            "versions": versions(),
        }

    def tables(self) -> list[list[dict[str, str]]]:
        if self.contenders:
            return [tables.evidence_table(self.contenders), tables.held_out_table(self.contenders)]
        return [
            tables.sides_table([self.candidate.as_json(), self.reference.as_json()]),
            tables.blocks_table(self.agreement),
        ]

    def __repr__(self) -> str:
        return "\n".join(self.verdict)

    def _repr_html_(self) -> str:
        return html_table(" ".join(self.verdict), self.tables()[0], dict)
