"""What a model may also offer. It need not inherit these: having the methods is enough."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float

from oneshot_jax.model import Model, Plots


@runtime_checkable
class LearnsInBatches(Protocol):
    def learn_many(self, knowledge: Any, examples: Sequence[Any], seed: int) -> list[Any]:
        """`learn` for each class's examples, side by side."""


@runtime_checkable
class ScoresInBatches(Protocol):
    def score_many(
        self, knowledge: Any, posteriors: Sequence[Any], queries: Any
    ) -> Float[np.ndarray, "queries classes"]:
        """`score` for each class."""


@runtime_checkable
class Estimates(Protocol):
    def estimate(self, knowledge: Any, posterior: Any, queries: Any) -> tuple[np.ndarray, np.ndarray]:
        """`score`, and its Monte Carlo standard errors."""


@runtime_checkable
class RefusesExamples(Protocol):
    def unusable(self, examples: Any) -> dict[int, str]:
        """The rows that cannot serve as examples, and why."""


@runtime_checkable
class ScoresUntaught(Protocol):
    def prior_posterior(self, knowledge: Any) -> Any:
        """The posterior after no examples, for the prior-only control. `None` if this prior has none."""


@runtime_checkable
class HasPriorOdds(Protocol):
    def prior_same(self) -> float:
        """The probability that two pictures match, before looking. Otherwise it is a half."""


@runtime_checkable
class Grouped(Protocol):
    """Has a scale of scores for each group of known classes, so calibration never holds a whole group out."""

    def regime(self, posterior: Any) -> int:
        """The class's group. Each is calibrated apart."""


@runtime_checkable
class Growable(Protocol):
    """Sums terms that are fitted one by one."""

    def evidence_terms(self, knowledge: Any) -> int:
        """How many there are, which may change with the number of known classes."""

    def extends(self, earlier: Model) -> bool:
        """Whether `fit` can add to what `earlier` learned, instead of starting again."""


@runtime_checkable
class HasParts(Protocol):
    def locate(self, knowledge: Any, posterior: Any, queries: Any) -> np.ndarray | None:
        """Circles to draw on each query: x, y and radius, as in `Regions`."""


@runtime_checkable
class Illustrated(Protocol):
    def evaluation_plots(self, exhibit: Any) -> Plots:
        """Figures of one fit and its episodes."""


def can_extend(model: Model, earlier: Model) -> bool:
    return isinstance(model, Growable) and model.extends(earlier)
