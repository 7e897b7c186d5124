"""A posterior in the form that comparisons read, whichever model and method gave it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
lazy import arviz_base

lazy from oneshot_jax.model import Model

DRAWS = 4000
"""How many are taken from a posterior that can be drawn from directly."""
PILOTS = 6
"""Short runs of which each NUTS chain continues the likeliest."""


class Budget(NamedTuple):
    seed: int
    max_seconds: float


class Convergence(NamedTuple):
    max_r_hat: float
    min_ess: float

    @property
    def converged(self) -> bool:
        return bool(self.max_r_hat < 1.01 and self.min_ess > 400)


@dataclass(frozen=True, eq=False)
class Summary:
    method: str
    draws: dict[str, np.ndarray]
    """By block of parameters: chains x draws x the block's own axes. Labels must not switch."""
    convergence: Convergence | None = None
    """For a Markov chain."""
    score: Callable[[Any], np.ndarray] | None = None
    """Raw log Bayes factors of query codes."""
    log_evidence: float | None = None
    """Or a lower bound on it, where there is a `bound_curve`."""
    bound_curve: np.ndarray | None = None
    assignments: np.ndarray | None = None
    """Probabilities of discrete latent choices, which sum to one along the last axis."""
    log_weights: np.ndarray | None = None
    """The log joint density less this approximation's, at each draw."""
    details: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0

    def to_arviz(self) -> Any:
        """An `xarray.DataTree` with the draws as its `posterior` group."""

        return arviz_base.from_dict({"posterior": self.draws})


def timed(make: Callable[[], Summary]) -> Summary:
    started = time.perf_counter()
    summary = make()
    return replace(summary, seconds=time.perf_counter() - started)


def summarise_learned(model: "Model", knowledge: Any, examples: Any, seed: int) -> Summary:
    posterior = model.learn(knowledge, examples, seed)
    draws = {name: np.asarray(block)[None] for name, block in model.draw(knowledge, posterior, DRAWS, seed).items()}
    return Summary("closed form", draws, score=lambda queries: model.score(knowledge, posterior, queries))
