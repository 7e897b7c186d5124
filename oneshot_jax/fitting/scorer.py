"""Fitted features and a fitted model, joined: pictures in, log Bayes factors out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.calibration import Calibration, Level
from oneshot_jax.fitting.extraction import extract
from oneshot_jax.model import Features, Model, optional
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.devices import job_map, resident
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.progress import track


def _all_of(signals: Any) -> Any:
    return signals


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    features: Features
    state: Any
    model: Model
    knowledge: Any
    seed: int
    calibration: Calibration | None = None
    own_signals: Callable[[Any], Any] = _all_of
    """For one factor of a product."""

    @cached_property
    def _knowledge(self) -> Any:
        """With its large weights on the device, so that no call copies them."""

        def place(leaf: np.ndarray) -> Any:
            return resident(leaf) if leaf.dtype == np.float32 and leaf.size > 10**6 else leaf

        return jax.tree.map(place, self.knowledge)

    def factor(self, number: int) -> Scorer:
        """One of a product's models, uncalibrated. Any other model is its own only factor."""
        if not isinstance(self.model, optional.Composite):
            return self
        model, knowledge, own = self.model.factor(self.knowledge, number)
        return replace(self, model=model, knowledge=knowledge, calibration=None, own_signals=own)

    def signals(self, pictures: Sequence[Picture]) -> Any:
        return extract(self.features, self.state, pictures)

    def encode(self, signals: Any) -> Any:
        return self.model.encode(self._knowledge, self.own_signals(signals))

    def codes(self, pictures: Sequence[Picture]) -> Any:
        return self.encode(self.signals(pictures))

    def learn(self, examples: Any) -> Any:
        return self.model.learn(self._knowledge, examples, self.seed)

    def learn_many(self, examples: Sequence[Any]) -> list[Any]:
        if isinstance(self.model, optional.LearnsInBatches):
            return self.model.learn_many(self._knowledge, examples, self.seed)
        return list(track(job_map(self.learn, examples), "Learning", len(examples)))

    @property
    def learns_together(self) -> bool:
        return isinstance(self.model, optional.LearnsTogether)

    @property
    def is_calibrated(self) -> bool:
        return self.calibration is not None or self.learns_together

    def learn_together(self, posteriors: Sequence[Any], context: optional.Context) -> optional.JointPosterior:
        assert isinstance(self.model, optional.LearnsTogether)
        return self.model.learn_together(self.knowledge, posteriors, context)

    def untaught(self) -> Any:
        """The posterior after no examples, or `None` if the model cannot score without any."""
        return (
            self.model.prior_posterior(self.knowledge) if isinstance(self.model, optional.ScoresUntaught) else None
        )

    def _checked(self, scores: Any) -> np.ndarray:
        scores = np.asarray(scores, np.float64)
        if not (scores < np.inf).all():
            raise OneshotError(f"The model '{self.model.kind}' gave a score that is NaN or infinite.")
        return scores

    def raw(self, posterior: Any, queries: Any) -> Float[np.ndarray, " queries"]:
        return self._checked(self.model.score(self._knowledge, posterior, queries))

    def raw_many(self, posteriors: Sequence[Any], queries: Any) -> Float[np.ndarray, "queries classes"]:
        if isinstance(self.model, optional.ScoresInBatches):
            return self._checked(self.model.score_many(self._knowledge, posteriors, queries))
        # For a few pictures, threads cost more than they save.
        each = (job_map if trees.length(queries) > 8 else map)(lambda one: self.raw(one, queries), posteriors)
        return np.stack(list(track(each, "Scoring", len(posteriors))), 1)

    def estimates(self, posteriors: Sequence[Any], queries: Any) -> tuple[np.ndarray, np.ndarray]:
        """`raw_many`, and its Monte Carlo errors, which are zero for a closed form."""
        if not isinstance(model := self.model, optional.Estimates):
            return (raw := self.raw_many(posteriors, queries)), np.broadcast_to(0.0, raw.shape)
        each = job_map(lambda one: model.estimate(self._knowledge, one, queries), posteriors)
        raw, errors = np.stack(list(track(each, "Scoring", len(posteriors))), -1)
        return self._checked(raw), errors

    def calibrated(self, scores: np.ndarray, posterior: Any, shots: int) -> np.ndarray:
        if self.calibration is None:
            return scores
        return self.calibration.apply(scores, Level(self.regime(posterior), shots), self.model.likeness(posterior))

    def log_bayes_factors(self, posterior: Any, shots: int, queries: Any) -> Float[np.ndarray, " queries"]:
        return self.calibrated(self.raw(posterior, queries), posterior, shots)

    def regime(self, posterior: Any) -> int:
        return self.model.regime(posterior) if isinstance(self.model, optional.Grouped) else 0

    def terms(self) -> int:
        return self.model.evidence_terms(self.knowledge) if isinstance(self.model, optional.Growable) else 1

    def prior_same(self) -> float:
        return self.model.prior_same() if isinstance(self.model, optional.HasPriorOdds) else 0.5

    def unusable(self, codes: Any) -> dict[int, str]:
        return self.model.unusable(codes) if isinstance(self.model, optional.RefusesExamples) else {}

    def usable(self, codes: Any, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that can serve as examples."""
        return rows[~np.isin(rows, list(self.unusable(codes)))]

    def locate(self, posterior: Any, queries: Any) -> np.ndarray | None:
        has_parts = isinstance(self.model, optional.HasParts)
        return self.model.locate(self.knowledge, posterior, queries) if has_parts else None  # type: ignore[attr-defined]
