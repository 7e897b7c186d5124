"""What an inference method is, and what it gives back."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax.plugin import Plugin

DRAWS = 4000
"""How many are taken from a posterior that can be drawn from directly."""

Sites = dict[str, Any]
"""Values by the name of their site."""


class Budget(NamedTuple):
    seed: int
    max_seconds: float


class Convergence(NamedTuple):
    max_r_hat: float
    min_ess: float
    min_tail_ess: float
    worst_site: str

    @property
    def converged(self) -> bool:
        return bool(self.max_r_hat < 1.01 and min(self.min_ess, self.min_tail_ess) > 400)

    @property
    def shortfall(self) -> float:
        """About how many times as long the chains must be."""
        return max((self.max_r_hat - 1) / 0.01, 400 / max(min(self.min_ess, self.min_tail_ess), 1))

    def __str__(self) -> str:
        return (
            f"R-hat is up to {self.max_r_hat:.3f} and ESS down to {min(self.min_ess, self.min_tail_ess):.0f}, "
            f"worst at the site '{self.worst_site}', where under 1.01 and over 400 are needed"
        )


class LogEvidence(NamedTuple):
    value: float
    error: float
    """Its Monte Carlo standard error."""
    is_bound: bool = False


class Modes[T](NamedTuple):
    """A posterior as a mixture: of VBEM's optima, of exact terms, or of a sampler's states."""

    log_weight: Float[np.ndarray, " modes"]
    each: T


@dataclass(frozen=True, eq=False)
class Fit:
    method: str
    modes: Modes[Any] | None = None
    draws: Sites = field(default_factory=dict)
    """Chains x draws x the site's declared shape."""
    convergence: Convergence | None = None
    """Of Markov chains."""
    finished: bool = True
    """False if an optimiser ran out of steps, or importance weights fell on few points."""
    log_evidence: LogEvidence | None = None
    log_weights: np.ndarray | None = None
    """The log joint density less this approximation's, at its draws."""
    bound_curve: np.ndarray | None = None
    assignments: np.ndarray | None = None
    """Probabilities of discrete latent choices, which sum to one along the last axis."""
    points: np.ndarray | None = None
    """A gradient sampler's draws, unconstrained."""
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def is_sampled(self) -> bool:
        """Whether its draws, and any modes, stand for a posterior that they are only a sample of."""
        return self.convergence is not None or "effective_draws" in self.details

    @property
    def converged(self) -> bool:
        return self.finished and (self.convergence is None or self.convergence.converged)


class Inference(Plugin):
    """Subclass `ConjugateInference` or `DensityInference`, by what the method needs of a model."""

    group: ClassVar[str] = "inference"
    is_family: ClassVar[bool] = True
    title: ClassVar[str]
    remedy: ClassVar[str] = ""
    """What to try when its posterior falls short."""


def named(kind: str) -> Any:
    return Inference.model_validate({"kind": kind})


def bound_of(log_weights: np.ndarray) -> LogEvidence:
    return LogEvidence(float(log_weights.mean()), float(log_weights.std() / len(log_weights) ** 0.5), True)
