"""The contracts that plugins fill: features, priors and models."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float, Int
lazy from matplotlib.axes import Axes

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.plugin import Plugin
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
lazy from oneshot_jax.inference.sampling import summarise_nuts
lazy from oneshot_jax.inference.summary import Budget, Summary, summarise_learned

Plots = dict[str, Callable[["Axes"], None]]
"""Figures for reports, by caption."""


class Features(Plugin):
    """Turns pictures into signals: arrays, `Bits` or `Regions`, with a row a picture."""

    group: ClassVar[str] = "features"
    state_type: ClassVar[Any] = None
    """The type that `fit` returns, from which a saved state is rebuilt."""
    signal_type: ClassVar[Any] = np.ndarray
    batch: ClassVar[int] = 256
    costly: ClassVar[bool] = False
    """Worth keeping on disk, picture by picture."""
    trained: ClassVar[bool] = False
    """`fit` learns from labels, so calibration must use other classes."""
    is_embedding: ClassVar[bool] = False
    """People compare these by cosine, so evaluations include that as a control."""
    array_rank: ClassVar[int | None] = None
    """For signals that are not pictures, the number of axes of one."""

    def fit(self, known: Dataset, seed: int) -> Any:
        """Whatever `extract` needs and a saved model must keep."""
        return None

    @abstractmethod
    def prepare(self, picture: Picture) -> Any:
        """Decode one picture to arrays of a fixed shape. Runs in many threads."""

    @abstractmethod
    def extractor(self, state: Any) -> Callable[[Any], Any]:
        """A function from a batch of prepared pictures to their signals."""


@dataclass(frozen=True, eq=False)
class Known:
    """What a model is fitted on."""

    signals: Any
    classes: Int[np.ndarray, " pictures"]
    """Numbered from 0, with none missing."""
    background: Any
    """Signals of pictures of no class, or `signals` again where there are none."""
    seed: int
    previous: Any = None
    """Knowledge to add to, from a model that this one `extends`."""
    groups: Int[np.ndarray, " classes"] | None = None
    """Classes in one parent folder share a number."""

    def of_classes(self, wanted: Bool[np.ndarray, " classes"]) -> "Known":
        rows, groups = np.flatnonzero(wanted[self.classes]), None if self.groups is None else self.groups[wanted]
        signals, classes = trees.take(self.signals, rows), (np.cumsum(wanted) - 1)[self.classes[rows]]
        background = signals if self.background is self.signals else self.background
        return replace(self, signals=signals, classes=classes, background=background, groups=groups)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """Each class's row numbers."""
        order = np.argsort(self.classes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.classes))[:-1])


class Prior(Plugin):
    """A model names the subclass that it takes as the type of its `prior` setting."""

    group: ClassVar[str] = "priors"


class Model(Plugin):
    """How much more likely is a picture if it shows the examples' thing than if it does not?

    `knowledge`, codes and posteriors are trees of arrays: arrays, or `NamedTuple`s of trees.
    """

    group: ClassVar[str] = "models"
    knowledge_type: ClassVar[Any]
    posterior_type: ClassVar[Any]

    @abstractmethod
    def fit(self, known: Known) -> Any:
        """Learn, from many known classes, what classes are like."""

    def encode(self, knowledge: Any, signals: Any) -> Any:
        """The work on each picture that no class changes. `learn` and `score` take its codes."""
        return signals

    @abstractmethod
    def learn(self, knowledge: Any, examples: Any, seed: int) -> Any:
        """The posterior of one class."""

    @abstractmethod
    def score(self, knowledge: Any, posterior: Any, queries: Any) -> Float[np.ndarray, " queries"]:
        """Log Bayes factors. Minus infinity says that a picture cannot hold the thing."""

    def declare(self, knowledge: Any, examples: Any) -> None:
        """The generative model, as a NumPyro program that observes the examples. Given `None`, it draws them."""
        raise OneshotError(f"The model '{self.kind}' is not declared as a generative model.")

    def is_declared(self) -> bool:
        return type(self).declare is not Model.declare

    def draw(self, knowledge: Any, posterior: Any, count: int, seed: int) -> dict[str, np.ndarray]:
        """Draws of the declared latent sites from a posterior that `learn` gave."""
        raise OneshotError(f"The model '{self.kind}' cannot draw from its posterior, so cannot be compared.")

    # What follows is optional.

    def settled(self, known: Known) -> "Model":
        """With any settings that `fit` would choose for itself filled in.

        Calibration's trial fits all use these, so that their scores are on the final fit's scale.
        """
        return self

    def resolved(self) -> "Model":
        """The model that does the work, where this one's settings stand for a composition of others."""
        return self

    def likeness(self, posterior: Any) -> float:
        """How alike a class's examples are, whatever their number. Calibration asks more of a tight class."""
        return 0.0

    def summarise(self, knowledge: Any, examples: Any, budget: "Budget") -> "Summary":
        """The posterior that `learn` gives, in the form that `compare` reads."""

        return summarise_learned(self, knowledge, examples, budget.seed)

    def reference(self, knowledge: Any, examples: Any, budget: "Budget") -> "Summary":
        """A posterior to judge `learn` by. Unless a model knows better: NUTS on its declaration."""

        return summarise_nuts(lambda: self.declare(knowledge, examples), budget)
