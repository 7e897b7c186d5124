"""Gaussian classes of several sorts, such as single objects and loose categories."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float, Int
lazy from numpyro import handlers

from oneshot_jax.distributions.normal_wishart import NormalWishart
from oneshot_jax.model import Known, Model
from oneshot_jax.plugin import setting
from oneshot_jax.preprocessing import validation
from oneshot_jax.runtime import trees
from oneshot_jax.runtime.errors import OneshotError
from oneshot_jax.signals import as_vectors
from oneshot_zoo.gaussian import model as gaussian


class Knowledge(NamedTuple):
    centres: Float[np.ndarray, "groups features"]
    each: gaussian.Knowledge


class Codes(NamedTuple):
    distances: Float[np.ndarray, "pictures groups"]
    whitened: Float[np.ndarray, "pictures groups axes"]


class Posterior(NamedTuple):
    group: Int[np.ndarray, ""]
    blocks: NormalWishart


def _without_whitening(knowledge: Knowledge, group: int) -> gaussian.Knowledge:
    """A group's own. Only `encode` reads the basis, which is large and slow to copy."""
    return trees.take(knowledge.each._replace(whitening=None), group)  # type: ignore[arg-type]


class GroupedGaussian(Model):
    """A Gaussian model for each parent folder of known classes. A new class takes the nearest folder's.

    What counts as "the same" differs between sorts of class, and one prior and calibration suits neither.
    """

    knowledge_type: ClassVar[Any] = Knowledge
    posterior_type: ClassVar[Any] = Posterior

    each: gaussian.Gaussian = setting({}, "")
    groups: tuple[gaussian.Gaussian, ...] = setting((), "In place of `each`, one for each folder in order of name.")

    def _groups(self, known: Known) -> list[tuple[gaussian.Gaussian, Known]]:
        if known.groups is None or np.bincount(known.groups).min() < 2:
            raise OneshotError(f"'{self.kind}' needs parent folders that each hold several known classes.")
        groups = [known.of_classes(known.groups == group) for group in range(known.groups.max() + 1)]
        if len(self.groups) not in (0, len(groups)) or len({model.dimensions for model in self.groups}) > 1:
            raise OneshotError(f"model.groups needs {len(groups)} tables, one a folder, with the same dimensions.")
        return list(zip(self.groups or [self.each] * len(groups), groups, strict=True))

    def has_fast_path(self) -> bool:
        return super().has_fast_path() and self.each.has_fast_path()

    def settled(self, known: Known) -> GroupedGaussian:
        return self.replace(groups=[model.settled(own) for model, own in self._groups(known)])

    def fit(self, known: Known) -> Knowledge:
        groups = self._groups(known)
        samples = (trees.take(own.signals, validation.spread_sample(own, 2000)) for _, own in groups)
        centres = np.stack([as_vectors(sample).mean(0) for sample in samples])
        return Knowledge(centres, trees.stack([model.fit(own) for model, own in groups]))

    def encode(self, knowledge: Knowledge, signals: Any) -> Codes:
        centres = knowledge.centres
        distances = (centres**2).sum(1) - 2 * as_vectors(signals) @ centres.T
        whitened = [self.each.encode(trees.take(knowledge.each, n), signals) for n in range(len(centres))]
        return Codes(distances, np.stack(whitened, 1))

    def _in_own_group(self, knowledge: Knowledge, examples: Codes) -> tuple[Any, Any, np.ndarray]:
        group = examples.distances.sum(0).argmin()
        return group, _without_whitening(knowledge, group), examples.whitened[:, group]

    def learn(self, knowledge: Knowledge, examples: Codes, seed: int) -> Posterior:
        group, own, codes = self._in_own_group(knowledge, examples)
        return Posterior(group, self.each.learn(own, codes, seed))

    def regime(self, posterior: Posterior) -> int:
        return int(posterior.group)

    def score(self, knowledge: Knowledge, posterior: Posterior, queries: Codes) -> np.ndarray:
        group = self.regime(posterior)
        return self.each.score(_without_whitening(knowledge, group), posterior.blocks, queries.whitened[:, group])

    def declare(self, knowledge: Knowledge, examples: Codes | None) -> None:
        """Given the group: the examples' nearest or, with none, the first."""
        if examples is None:
            return self.each.declare(trees.take(knowledge.each, 0), None)
        return self.each.declare(*self._in_own_group(knowledge, examples)[1:])

    def draw_example(self, knowledge: Knowledge, like: Codes) -> Codes:
        own = self._in_own_group(knowledge, like)[1]
        drawn = handlers.trace(self.each.declare).get_trace(own, None)["embedding"]["value"]
        return Codes(like.distances.sum(0)[None], drawn[:, None].repeat(like.whitened.shape[1], 1))

    def draw(self, knowledge: Knowledge, posterior: Posterior, count: int, seed: int) -> dict[str, Any]:
        return self.each.draw(trees.take(knowledge.each, self.regime(posterior)), posterior.blocks, count, seed)
