"""A star model of a thing among clutter: its look and colour, and parts in their places in its box."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oneshot_jax.model import Known, Model
from oneshot_jax.model.optional import Instances, Meaning, Rehearsal
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.runtime.streams import Stream
from oneshot_jax.signals import Segments
from oneshot_zoo.scenes import learning
from oneshot_zoo.scenes.candidates import Candidates, Scene, Traits
from oneshot_zoo.scenes.search import SHAPE_TERMS, Search, Weights, kind_probabilities
from oneshot_zoo.scenes.things import LogRatios, Spread, Thing, updated
lazy from oneshot_zoo.scenes import declaration, weighing


class Knowledge(NamedTuple):
    spreads: Traits[Spread]
    weights: Weights | None = None


class Star(Model):
    """Finds things in cluttered pictures: one segment is the thing, and the others are background."""

    knowledge_type: ClassVar[Any] = Knowledge
    posterior_type: ClassVar[Any] = Thing

    cells: int = setting(3, "A thing's box has this many parts along each side.", ge=2, le=8)
    occlusion: float = setting(0.3, "The probability that a part is hidden.", gt=0, lt=1)
    candidates: int = setting(48, "The most salient segments of an example, among which the thing is sought.", ge=1)
    shape: bool = setting(True, "Whether `find` heeds the parts and the box's proportions.")
    kinds: tuple[str, ...] = setting((), "Patterns of the known labels that name a kind of thing, not one object.")

    def _candidates(self, signals: Any, count: int, known_look: np.ndarray) -> Candidates:
        if not isinstance(signals, Segments):
            raise OneshotError(f"The model '{self.kind}' needs features that give segments: dinov2-segments.")
        scenes = (Scene(trees.take(signals, row), self.cells) for row in range(trees.length(signals)))
        return trees.stack([scene.candidates(count, known_look) for scene in scenes])

    def fit(self, known: Known) -> Knowledge:
        traits = trees.take(self._candidates(known.signals, 1, np.zeros(1)).traits, (slice(None), 0))
        return Knowledge(Traits(*(Spread.fit(values, known.rows) for values in traits)))

    def encode(self, knowledge: Knowledge, signals: Segments) -> Candidates:
        return self._candidates(signals, self.candidates, knowledge.spreads.look.centre)

    def declare(self, knowledge: Knowledge, examples: Candidates | None) -> Any:
        means = declaration.thing(knowledge.spreads)
        if examples is None:
            return declaration.draw_boxed(knowledge.spreads, means, self.candidates)
        return declaration.observe(knowledge.spreads, means, examples, self.occlusion)

    def draw_example(self, knowledge: Knowledge, like: Candidates) -> Candidates:
        return self.declare(knowledge, None)

    def axes(self) -> dict[str, tuple[str, ...]]:
        return {"look": ("feature",), "colour": ("bin",), "parts": ("part", "feature")}

    def learn(self, knowledge: Knowledge, examples: Candidates, seed: int) -> Thing:
        return learning.learn(knowledge.spreads, examples, self.occlusion)

    def score(self, knowledge: Knowledge, posterior: Thing, queries: Candidates) -> np.ndarray:
        pictures, count = queries.log_prior.shape
        each = LogRatios.for_one(knowledge.spreads, posterior, trees.merged_chains(queries.traits))
        ratios = each.total(self.occlusion, queries.is_boxed.repeat(count)).reshape(2, pictures, count)
        return np.logaddexp.reduce(ratios + queries.log_prior, (0, 2))

    def draw(self, knowledge: Knowledge, posterior: Thing, count: int, seed: int) -> dict[str, np.ndarray]:
        rng = Stream.POSTERIOR_DRAWS.rng(seed)
        return {
            name: rng.normal(mean, own.uncertainty(posterior.count) ** 0.5, (count, *mean.shape)).astype(np.float32)
            for name, own, mean in zip(Traits._fields, knowledge.spreads, posterior.means, strict=True)
        }

    def prior_posterior(self, knowledge: Knowledge) -> Thing:
        return updated(knowledge.spreads, Traits(*(own.centre[None][:0] for own in knowledge.spreads)))

    def from_draws(self, draws: dict[str, np.ndarray]) -> Thing:
        return Thing(Traits(*(draws[name].mean(0) for name in Traits._fields)), np.ones((), np.float32))

    def rehearsed(self, knowledge: Knowledge, rehearsals: Sequence[Rehearsal], seed: int) -> Knowledge:
        search = functools.partial(Search, knowledge.spreads, occlusion=self.occlusion)
        searches = [one for rehearsal in rehearsals for one in weighing.searched(rehearsal, search, self.cells)]
        kinds = rehearsals[0].scenes.dataset.matching(*self.kinds)
        rng = Stream.CALIBRATION_TRIALS.rng(seed)
        weights = weighing.fit_weights(searches, kinds, () if self.shape else SHAPE_TERMS, rng)
        return knowledge._replace(weights=weights)

    def _weights(self, knowledge: Knowledge) -> Weights:
        if knowledge.weights is None:
            raise OneshotError(
                "This model was fitted with calibration.folds = 0, so it has no probabilities for boxes."
            )
        return knowledge.weights

    def check_meaning(self, knowledge: Knowledge, meaning: Meaning) -> None:
        weights = self._weights(knowledge)
        if not (weights.same_kind if meaning == "kind" else weights.same_object)[1:].any():
            raise OneshotError(
                f"None of the labels that this model was fitted on has the meaning '{meaning}'. "
                "In a fit, those in model.kinds name kinds, and the others objects."
            )

    def searcher(
        self, knowledge: Knowledge, posteriors: Sequence[Thing], meaning: Meaning
    ) -> Callable[[Segments, float], Instances]:
        weights, search = self._weights(knowledge), Search(knowledge.spreads, posteriors, self.occlusion)
        of_kind = kind_probabilities(weights, posteriors, meaning)
        return lambda signals, least: search.instances(weights, of_kind, Scene(signals, self.cells), least)
