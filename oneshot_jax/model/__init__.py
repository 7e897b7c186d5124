"""The contracts that plugins fill: features, priors and models."""

import contextlib
import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from jaxtyping import Bool, Float, Int
from pydantic import field_validator
lazy from matplotlib.axes import Axes

from oneshot_jax.data.dataset import Dataset
from oneshot_jax.data.pictures import Picture
from oneshot_jax.inference.method import Inference
from oneshot_jax.model.priors import AsDeclared, Prior
from oneshot_jax.plugin import Plugin, setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
lazy from oneshot_jax.model.site_priors import SitePriors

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
    labels: Sequence[str] = ()
    """Of the classes."""

    def of_classes(self, wanted: Bool[np.ndarray, " classes"]) -> Known:
        rows, groups = np.flatnonzero(wanted[self.classes]), None if self.groups is None else self.groups[wanted]
        signals, classes = trees.take(self.signals, rows), (np.cumsum(wanted) - 1)[self.classes[rows]]
        background = signals if self.background is self.signals else self.background
        labels = list(itertools.compress(self.labels, wanted))
        return replace(self, signals=signals, classes=classes, background=background, groups=groups, labels=labels)

    @cached_property
    def rows(self) -> list[np.ndarray]:
        """Each class's row numbers."""
        order = np.argsort(self.classes, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.classes))[:-1])


class Model(Plugin):
    """How much more likely is a picture if it shows the examples' thing than if it does not?

    `fit` and `declare` are a whole model. `learn`, `score` and `draw` are a fast path, which `check_contract` holds
    to the declaration. Knowledge, codes and posteriors are trees of arrays: arrays, or `NamedTuple`s of trees.
    """

    group: ClassVar[str] = "models"
    function_kind: ClassVar[str | None] = "program"
    knowledge_type: ClassVar[Any] = np.ndarray | dict[str, np.ndarray] | None
    posterior_type: ClassVar[Any] = np.ndarray | dict[str, np.ndarray] | None
    named_priors: ClassVar[tuple[type[Prior], ...]] = ()
    """Any that it takes, where the type of `prior` does not say."""
    usual_inference: ClassVar[str] = "importance"
    """The kind of an [inference] table that names none."""

    prior: Prior = setting({"kind": "as-declared"}, "")
    inference: Inference | None = setting(None, "A table, with its kind. If unset, the best that the model allows.")
    judge: Inference | None = setting(None, "The reference in comparisons. If unset, Gibbs or NUTS.")
    max_seconds: float = setting(300.0, "Time that a sampler may take to learn one class.", gt=0)

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if "declare" in vars(cls):
            cls.declare = _under_site_priors(cls.declare)  # type: ignore[method-assign]

    @field_validator("inference", mode="before")
    @classmethod
    def _usual_kind(cls, table: Any) -> Any:
        return {"kind": cls.usual_inference} | table if isinstance(table, dict) else table

    @field_validator("prior")
    @classmethod
    def _suits_model(cls, prior: Any) -> Any:
        if cls.model_fields["prior"].annotation is Prior and not isinstance(prior, (AsDeclared, *cls.named_priors)):
            raise ValueError(
                f"'{prior.kind}' is not a prior for this model. [prior.sites.NAME] changes any site's."
            )
        return prior

    @abstractmethod
    def fit(self, known: Known) -> Any:
        """Learn, from many known classes, what classes are like."""

    def encode(self, knowledge: Any, signals: Any) -> Any:
        """The work on each picture that no class changes. `learn` and `score` take its codes."""
        return signals

    def declare(self, knowledge: Any, examples: Any) -> Any:
        """The generative model, as a NumPyro program that observes the examples. Given `None`, it draws one."""
        raise OneshotError(f"The model '{self.kind}' is not declared as a generative model.")

    def learn(self, knowledge: Any, examples: Any, seed: int) -> Any:
        """The posterior of one class."""
        raise OneshotError(f"The model '{self.kind}' does not define learn.")

    def score(self, knowledge: Any, posterior: Any, queries: Any) -> Float[np.ndarray, " queries"]:
        """Log Bayes factors. Minus infinity says that a picture cannot hold the thing."""
        raise OneshotError(f"The model '{self.kind}' does not define score.")

    def draw(self, knowledge: Any, posterior: Any, count: int, seed: int) -> dict[str, np.ndarray]:
        """Draws of the declared latent sites from a posterior that `learn` gave."""
        raise OneshotError(f"The model '{self.kind}' cannot draw from its posterior, so cannot be compared.")

    def settled(self, known: Known) -> Model:
        """With any settings that `fit` would choose for itself filled in.

        Calibration's trial fits all use these, so that their scores are on the final fit's scale.
        """
        return self

    def likeness(self, posterior: Any) -> float:
        """How alike a class's examples are, whatever their number. Calibration asks more of a tight class."""
        return 0.0

    def resolved(self) -> Model:
        """The model that does the work, where this one's settings stand for a composition of others."""
        return self

    def defines(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Model, method)

    def keeps_conjugacy(self) -> bool:
        return not isinstance(self.prior, Prior) or (self.prior.conjugate and not self.prior.sites)

    def has_fast_path(self) -> bool:
        """Whether its own `learn` and `score` serve under these settings. If not, its declaration is inferred."""
        return self.defines("learn") and self.keeps_conjugacy() and not isinstance(self.inference, Inference)


def _under_site_priors(declare: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(declare)
    def declared(model: Model, *arguments: Any, **keywords: Any) -> Any:
        tables = getattr(model.prior, "sites", None)
        with SitePriors(tables) if tables else contextlib.nullcontext():
            return declare(model, *arguments, **keywords)

    return declared
