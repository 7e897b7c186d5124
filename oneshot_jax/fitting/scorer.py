"""Fitted features and a fitted model, joined: pictures in, log Bayes factors out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from oneshot_jax.data.pictures import Picture
from oneshot_jax.fitting.calibration import Calibration, Level
from oneshot_jax.fitting.extraction import extract
from oneshot_jax.model import Features, Model
from oneshot_jax.runtime.devices import resident
from oneshot_jax.runtime.errors import OneshotError


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    features: Features
    state: Any
    model: Model
    knowledge: Any
    seed: int
    calibration: Calibration | None = None

    @cached_property
    def _knowledge(self) -> Any:
        """With its large weights on the device, so that no call copies them."""

        def place(leaf: np.ndarray) -> Any:
            return resident(leaf) if leaf.dtype == np.float32 and leaf.size > 10**6 else leaf

        return jax.tree.map(place, self.knowledge)

    def signals(self, pictures: Sequence[Picture]) -> Any:
        return extract(self.features, self.state, pictures)

    def encode(self, signals: Any) -> Any:
        return self.model.encode(self._knowledge, signals)

    def codes(self, pictures: Sequence[Picture]) -> Any:
        return self.encode(self.signals(pictures))

    def learn(self, examples: Any) -> Any:
        return self.model.learn(self._knowledge, examples, self.seed)

    def raw(self, posterior: Any, queries: Any) -> Float[np.ndarray, " queries"]:
        scores = np.asarray(self.model.score(self._knowledge, posterior, queries), np.float64)
        if not (scores < np.inf).all():
            raise OneshotError(f"The model '{self.model.kind}' gave a score that is NaN or infinite.")
        return scores

    def log_bayes_factors(self, posterior: Any, shots: int, queries: Any) -> Float[np.ndarray, " queries"]:
        scores = self.raw(posterior, queries)
        if self.calibration is None:
            return scores
        level = Level(self.model.regime(posterior), shots)
        return self.calibration.apply(scores, level, self.model.likeness(posterior))

    def usable(self, codes: Any, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that can serve as examples."""
        return rows[~np.isin(rows, list(self.model.unusable(codes)))]
