"""What a model may also offer. It need not inherit these: having the methods is enough."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from jaxtyping import Float, Int

from oneshot_jax.data.scenes import Scenes
from oneshot_jax.inference.method import Budget, Fit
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


Meaning = Literal["auto", "object", "kind"]


class Context(NamedTuple):
    """What is known of the taught classes' domain, beside their examples."""

    meaning: Meaning = "auto"
    """Whether a label names one object or a kind of thing."""
    none: Any = None
    """Codes of pictures of no taught class."""
    unlabelled: Any = None
    """Codes of the pictures that will be asked about."""


class JointPosterior(Protocol):
    def scores(self, queries: Any) -> tuple[np.ndarray, np.ndarray]:
        """Log Bayes factors, queries x classes: raw, and as the model itself calibrates them."""

    def object_probability(self) -> float:
        """That the labels name single objects, and not kinds."""


@runtime_checkable
class LearnsTogether(Protocol):
    """Each class's scores depend on all that was taught."""

    def learn_together(self, knowledge: Any, posteriors: Sequence[Any], context: Context) -> JointPosterior:
        """From what `learn` gave for each class."""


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


class Instances(NamedTuple):
    """What a search found in one picture. Places are in shares of its sides."""

    thing: Int[np.ndarray, " found"]
    box: Float[np.ndarray, "found 4"]
    probability: Float[np.ndarray, " found"]
    parts: Float[np.ndarray, "found parts 3"]
    """Where each is, and the probability that it is seen."""


class Lessons(NamedTuple):
    """Things that are sought together, each learned from one box."""

    labels: Sequence[str]
    posteriors: Sequence[Any]
    sources: Int[np.ndarray, " things"]
    """The scene that each was learned from."""


class Rehearsal(NamedTuple):
    """Known scenes to search, by their numbers among all."""

    scenes: Scenes
    numbers: Int[np.ndarray, " pictures"]
    signals: Any
    lessons: Sequence[Lessons]


@runtime_checkable
class Finds(Protocol):
    """Says where things are. It is fitted and calibrated on boxes."""

    def searcher(
        self, knowledge: Any, posteriors: Sequence[Any], meaning: Meaning
    ) -> Callable[[Any, float], Instances]:
        """From one picture's signals and a probability, to all instances that reach it and perhaps others."""

    def check_meaning(self, knowledge: Any, meaning: Meaning) -> None:
        """Raises `OneshotError` if the fit cannot search for labels of this meaning."""

    def rehearsed(self, knowledge: Any, rehearsals: Sequence[Rehearsal], seed: int) -> Any:
        """The knowledge, with whatever calibrates a search."""

    def from_draws(self, draws: dict[str, np.ndarray]) -> Any:
        """A posterior to search by, where another inference has learned the thing."""


@runtime_checkable
class Illustrated(Protocol):
    def evaluation_plots(self, exhibit: Any) -> Plots:
        """Figures of one fit and its episodes."""


@runtime_checkable
class IllustratesPosteriors(Protocol):
    def comparison_plots(self, comparison: Any) -> Plots: ...


@runtime_checkable
class Examined(Protocol):
    """Learns by an inference method, which has more to say of itself than `learn` returns."""

    def examined(self, knowledge: Any, examples: Any, budget: Budget) -> tuple[Any, Fit]:
        """The posterior, and a fit with its draws."""


@runtime_checkable
class SwitchesLabels(Protocol):
    def label_free(self, knowledge: Any, sites: dict[str, Any]) -> dict[str, Any]:
        """One draw, in a form that is the same in modes that differ only by labels."""


@runtime_checkable
class DrawsExamples(Protocol):
    """For codes that are more than what the declaration observes."""

    def draw_example(self, knowledge: Any, like: Any) -> Any:
        """Run `declare` without examples, and return the codes of what it drew: one row, shaped as in `like`."""


@runtime_checkable
class Sketched(Protocol):
    """For a model whose fit is too slow to run only to list its sites."""

    def sketch(self, width: int) -> tuple[Any, Any]:
        """Knowledge that has NaN for all that is fitted, and one row of codes, for signals of this width."""


@runtime_checkable
class NamesAxes(Protocol):
    def axes(self) -> dict[str, tuple[str, ...]]:
        """Names for the axes of some sites."""


@runtime_checkable
class Composite(Protocol):
    def factor(self, knowledge: Any, number: int) -> tuple[Model, Any, Callable[[Any], Any]]:
        """One of the models that it is made of, with its knowledge, and what picks its own out of the signals."""


def can_extend(model: Model, earlier: Model) -> bool:
    return isinstance(model, Growable) and model.extends(earlier)
