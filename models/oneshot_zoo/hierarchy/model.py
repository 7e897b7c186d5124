"""Domain, kind, object, picture: a model that learns from the taught classes how alike this user's things are."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from oneshot_jax.model import Known, Model
from oneshot_jax.model.optional import Context
from oneshot_jax.plugin import setting
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.streams import Stream
from oneshot_zoo.hierarchy import calibration, fitting, space
from oneshot_zoo.hierarchy import posterior as exact
from oneshot_zoo.hierarchy.domain import Domain
from oneshot_zoo.hierarchy.fitting import Knowledge
from oneshot_zoo.hierarchy.program import hierarchy
from oneshot_zoo.hierarchy.space import Codes

_OBJECT_PRIORS = {"auto": 0.5, "object": 1.0, "kind": 0.0}
_BATCH = 256


class _Calibrated(NamedTuple):
    knowledge: Knowledge
    domain: Domain

    def scores(self, queries: Codes) -> tuple[np.ndarray, np.ndarray]:
        parts = [
            calibration.calibrated(self.knowledge.answers, self.domain, queries.at(slice(start, start + _BATCH)))
            for start in range(0, trees.length(queries), _BATCH)
        ]
        return trees.concatenate(parts)

    def object_probability(self) -> float:
        return calibration.object_probability(self.knowledge.meaning, self.domain)


class Hierarchy(Model):
    """Infers the centre and scale of the taught classes' domain, and whether they are objects or kinds.

    Known labels are `kind`, `domain/kind` or `domain/kind/object`. It calibrates itself on episodes from those
    domains, so `[calibration]` does not apply.
    """

    knowledge_type: ClassVar[Any] = Knowledge
    posterior_type: ClassVar[Any] = Codes

    shrinkage: float = setting(1.5, "Of the within-class covariance to a sphere.", gt=0)
    episodes: int = setting(4000, "Open-set episodes that the prior and the calibration are fitted on.", ge=20)
    steps: int = setting(1500, "Of the calibration's training.", ge=1)

    def fit(self, known: Known) -> Knowledge:
        return fitting.fit(known, self.shrinkage, self.episodes, self.steps)

    def encode(self, knowledge: Knowledge, signals: Any) -> Codes:
        return space.encode(knowledge.whitening, signals)

    def learn(self, knowledge: Knowledge, examples: Codes, seed: int) -> Codes:
        """A class's posterior depends on the other classes, so it keeps its examples for `learn_together`."""
        return examples

    def learn_together(self, knowledge: Knowledge, posteriors: Sequence[Codes], context: Context) -> _Calibrated:
        nothing = posteriors[0].at(slice(0))
        none, unlabelled = (nothing if codes is None else codes for codes in (context.none, context.unlabelled))
        domain = Domain(knowledge.prior, posteriors, _OBJECT_PRIORS[context.meaning], none, unlabelled)
        return _Calibrated(knowledge, domain)

    def score(self, knowledge: Knowledge, posterior: Codes, queries: Codes) -> np.ndarray:
        return exact.against_prior(knowledge.prior, posterior.directions, queries.directions)

    def declare(self, knowledge: Knowledge, examples: Codes | None) -> None:
        axes, pictures = knowledge.whitening.basis.shape[1], None if examples is None else examples.directions
        sortings = exact.sortings(np.zeros((1, axes)), _OBJECT_PRIORS["auto"])
        hierarchy(
            knowledge.prior, sortings, np.zeros(1 if pictures is None else len(pictures), int), axes, pictures
        )

    def draw(self, knowledge: Knowledge, posterior: Codes, count: int, seed: int) -> dict[str, np.ndarray]:
        classes = exact.Classes.of([posterior.directions])
        mixture = exact.infer(knowledge.prior, classes, _OBJECT_PRIORS["auto"])
        return exact.draw(classes, mixture, count, Stream.POSTERIOR_DRAWS.rng(seed))
