"""Models multiplied together."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float
from pydantic import model_validator
lazy from numpyro import handlers

from oneshot_jax.model import Known, Model, Plots, optional
from oneshot_jax.plugin import Settings, setting
from oneshot_jax.programs.realisation import realised
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
lazy from oneshot_zoo.product import plots


class Factor(Settings):
    model: Model
    weight: float = setting(1.0, "Multiplies its log Bayes factor.", gt=0)
    signal: Literal["all", "whole"] = setting(
        "all", "'whole' is the whole picture's vector, of features that give regions."
    )

    @property
    def name(self) -> str:
        return self.model.kind + " on the whole picture" * (self.signal == "whole")

    def own(self, signals: Any) -> Any:
        if self.signal == "whole" and getattr(signals, "whole", None) is None:
            raise OneshotError("A factor on the whole picture needs regions that have one: set features.whole.")
        return signals.whole if self.signal == "whole" else signals


class Codes(NamedTuple):
    plain: tuple[Any, ...]
    mirrored: tuple[Any, ...] | None


class Posterior[Factors](NamedTuple):
    factors: Factors
    likeness: np.ndarray
    """The mean product of two examples' whole pictures."""


class Product(Model):
    """The sum of other models' log Bayes factors, each with a weight. Each learns from the examples on its own."""

    factors: tuple[Factor, ...] = setting(..., "Tables of a model, its weight and its signal.", min_length=1)
    mirrored: bool = setting(False, "A thing may face either way, the same for all factors.")

    @model_validator(mode="after")
    def _leaves_inference_to_factors(self) -> Product:
        if self.prior.sites or self.inference:
            raise ValueError("a product's prior and inference go in its factors' models")
        return self

    def _models(self) -> list[Model]:
        return [realised(factor.model) for factor in self.factors]

    @property
    def knowledge_type(self) -> Any:
        return tuple[*(model.knowledge_type for model in self._models())]  # type: ignore[misc]

    @property
    def posterior_type(self) -> Any:
        return Posterior[tuple[*(model.posterior_type for model in self._models())]]  # type: ignore[misc]

    def _views(self, signals: Any) -> list[Any]:
        if self.mirrored and not hasattr(signals, "mirror"):
            raise OneshotError("model.mirrored needs features that give regions.")
        return [signals, signals.mirror()] if self.mirrored else [signals]

    def _known(self, known: Known) -> Iterator[Known]:
        """A whole picture's mirror image is as good an example of its class."""
        for factor in self.factors:
            if factor.signal == "all":
                yield replace(known, previous=None)
                continue
            signals, background = (
                trees.concatenate([factor.own(view) for view in self._views(own)])
                for own in (known.signals, known.background)
            )
            background = signals if known.background is known.signals else background
            yield Known(
                signals, np.tile(known.classes, 1 + self.mirrored), background, known.seed, groups=known.groups
            )

    def settled(self, known: Known) -> Product:
        each = zip(self.factors, self._known(known), strict=True)
        factors = tuple(factor.replace(model=factor.model.resolved().settled(own)) for factor, own in each)
        return self.model_copy(update={"factors": factors})

    def fit(self, known: Known) -> tuple[Any, ...]:
        return tuple(model.fit(own) for model, own in zip(self._models(), self._known(known), strict=True))

    def encode(self, knowledge: tuple[Any, ...], signals: Any) -> Codes:
        each = list(zip(self.factors, self._models(), knowledge, strict=True))
        plain, *mirrored = (
            tuple(model.encode(own, factor.own(view)) for factor, model, own in each)
            for view in self._views(signals)
        )
        return Codes(plain, mirrored[0] if mirrored else None)

    def _whole(self, codes: tuple[Any, ...]) -> np.ndarray | None:
        each = zip(self.factors, codes, strict=True)
        return next((own for factor, own in each if factor.signal == "whole" and isinstance(own, np.ndarray)), None)

    def _facing_one_way(self, examples: Codes) -> tuple[Any, ...]:
        """Each example as it is or mirrored, whichever is more like the others as a whole."""
        if examples.mirrored is None or (whole := self._whole(examples.plain)) is None:
            return examples.plain
        # The leading eigenvector of the asymmetries' similarities says which examples agree.
        direction = np.linalg.svd(whole - self._whole(examples.mirrored), full_matrices=False)[0][:, 0]
        rows = np.arange(len(whole)) + len(whole) * (direction * direction[0] < 0)
        return trees.take(trees.concatenate([examples.plain, examples.mirrored]), rows)

    def learn(self, knowledge: tuple[Any, ...], examples: Codes, seed: int) -> Posterior[Any]:
        codes = self._facing_one_way(examples)
        whole = self._whole(codes)
        pairs = np.zeros(0) if whole is None else (whole @ whole.T)[np.triu_indices(len(whole), 1)]
        each = zip(self._models(), knowledge, codes, strict=True)
        factors = tuple(model.learn(own, given, seed) for model, own, given in each)
        return Posterior(factors, np.array(pairs.sum() / max(len(pairs), 1), float))

    def likeness(self, posterior: Posterior[Any]) -> float:
        return float(posterior.likeness)

    def prior_posterior(self, knowledge: tuple[Any, ...]) -> Posterior[Any] | None:
        """A factor that cannot score without examples then says nothing."""
        each = zip(self._models(), knowledge, strict=True)
        factors = tuple(
            model.prior_posterior(own) if isinstance(model, optional.ScoresUntaught) else None
            for model, own in each
        )
        return Posterior(factors, np.zeros(())) if any(own is not None for own in factors) else None

    def shares(
        self, knowledge: tuple[Any, ...], posterior: Posterior[Any], queries: Codes
    ) -> Float[np.ndarray, "views factors queries"]:
        """Each factor's log Bayes factor, times its weight."""

        def share(factor: Factor, model: Model, own: Any, learned: Any, codes: Any) -> np.ndarray:
            return (
                np.zeros(trees.length(codes))
                if learned is None
                else factor.weight * model.score(own, learned, codes)
            )

        each = self.factors, self._models(), knowledge, posterior.factors
        return np.array([list(map(share, *each, view, strict=True)) for view in queries if view is not None])

    def score(self, knowledge: tuple[Any, ...], posterior: Posterior[Any], queries: Codes) -> np.ndarray:
        views = self.shares(knowledge, posterior, queries).sum(1)
        return np.logaddexp.reduce(views) - np.log(len(views))

    def unusable(self, examples: Codes) -> dict[int, str]:
        each = zip(self._models(), examples.plain, strict=True)
        faults = (model.unusable(codes) for model, codes in each if isinstance(model, optional.RefusesExamples))
        return {row: why for own in faults for row, why in own.items()}

    def locate(self, knowledge: tuple[Any, ...], posterior: Posterior[Any], queries: Codes) -> np.ndarray | None:
        each = zip(self._models(), knowledge, posterior.factors, queries.plain, strict=True)
        return next((model.locate(*rest) for model, *rest in each if isinstance(model, optional.HasParts)), None)

    def declare(self, knowledge: tuple[Any, ...], examples: Codes | None) -> None:
        """The factors side by side. The sites of all but the first begin with `factor1_`, `factor2_`..."""
        for number, (model, own) in enumerate(zip(self._models(), knowledge, strict=True)):
            with handlers.scope(prefix=f"factor{number}" * bool(number), divider="_" * bool(number)):
                model.declare(own, examples and examples.plain[number])

    def factor(self, knowledge: tuple[Any, ...], number: int) -> tuple[Model, Any, Callable[[Any], Any]]:
        if number >= len(self.factors):
            raise OneshotError(
                f"compare.factor is {number}, and the factors are numbered 0 to {len(self.factors) - 1}."
            )
        return self._models()[number], knowledge[number], self.factors[number].own

    def evaluation_plots(self, exhibit: Any) -> Plots:
        return plots.for_evaluation(exhibit)
