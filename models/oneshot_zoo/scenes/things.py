"""The conjugate algebra of a thing's traits: Gaussians whose means are Gaussian."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from oneshot_jax.runtime import trees
from oneshot_zoo.scenes.candidates import Traits, mirror_order

_LEAST_SHARE = 0.05  # Of a trait's variance, that lies between things, and that lies within them.


class Spread(NamedTuple):
    """Of one trait, and the same along every axis. As background, a trait has the sum of the two variances."""

    centre: np.ndarray
    between: Float[np.ndarray, ""]
    within: Float[np.ndarray, ""]

    @classmethod
    def fit(cls, values: np.ndarray, rows: Sequence[np.ndarray]) -> Spread:
        """By moments. Parts share a centre, so that the background is the same in a mirror."""
        centre = np.broadcast_to(values.reshape(-1, values.shape[-1]).mean(0), values.shape[1:])
        total = max(np.mean((values - centre) ** 2), 1e-6)
        within = sum(values[own].var(0).mean() * len(own) for own in rows) / max(len(values) - len(rows), 1)
        within = np.clip(within, _LEAST_SHARE * total, (1 - _LEAST_SHARE) * total)
        return cls(*(np.array(own, np.float32) for own in (centre, total - within, within)))

    def uncertainty(self, count: Any) -> Any:
        """The posterior variance of a thing's mean."""
        return 1 / (1 / self.between + count / self.within)

    def log_ratio(
        self,
        means: Float[np.ndarray, "... things width"],
        count: Any,
        values: Float[np.ndarray, "... values width"],
    ) -> Float[np.ndarray, "... things values"]:
        """The predictive density after `count` examples, over the background's."""
        own, other = self.within + self.uncertainty(count), self.within + self.between
        centre = self.centre.reshape(-1, values.shape[-1])[0]
        means, values = means - centre, values - centre
        squares = (
            np.vecdot(values, values)[..., None, :] * (1 / other - 1 / own)
            - np.vecdot(means, means)[..., None] / own
        )
        return means @ values.mT / own + (squares + values.shape[-1] * np.log(other / own)) / 2


class Thing(NamedTuple):
    """A posterior."""

    means: Traits[np.ndarray]
    count: Float[np.ndarray, ""]


def updated(spreads: Traits[Spread], examples: Traits[np.ndarray]) -> Thing:
    count = len(examples.look)
    means = (
        own.centre + (values - own.centre).sum(0) * own.uncertainty(count) / own.within
        for own, values in zip(spreads, examples, strict=True)
    )
    return Thing(Traits(*means), np.array(count, np.float32))


def mirrored(traits: Traits[np.ndarray]) -> Traits[np.ndarray]:
    """The tokens themselves hardly change in a mirror, so only the parts' places do."""
    return traits._replace(parts=traits.parts[..., mirror_order(traits.parts.shape[-2]), :])


class LogRatios(NamedTuple):
    """Log likelihood ratios of segments, for things."""

    look: Float[np.ndarray, "things segments"]
    colour: Float[np.ndarray, "things segments"]
    proportion: Float[np.ndarray, "things segments"]
    each_part: Float[np.ndarray, "parts mirrors things segments"]
    """If the part in that cell is seen."""

    @classmethod
    def of(
        cls, spreads: Traits[Spread], means: Traits[np.ndarray], count: Any, segments: Traits[np.ndarray]
    ) -> LogRatios:
        both = np.concatenate([means.parts, mirrored(means).parts]).swapaxes(0, 1)
        parts = spreads.parts.log_ratio(both, count, segments.parts.swapaxes(0, 1))
        return cls(
            spreads.look.log_ratio(means.look, count, segments.look),
            spreads.colour.log_ratio(means.colour, count, segments.colour),
            spreads.proportion.log_ratio(means.proportion, count, segments.proportion),
            parts.reshape(len(parts), 2, len(means.look), -1),
        )

    @classmethod
    def for_one(cls, spreads: Traits[Spread], thing: Thing, segments: Traits[np.ndarray]) -> LogRatios:
        return cls.of(spreads, trees.take(thing.means, None), thing.count, segments)

    def parts(self, occlusion: float) -> Float[np.ndarray, "mirrors things segments"]:
        """Each part may be hidden, and its cell is then background. Includes the mirror's prior."""
        seen, hidden = self.each_part + np.float32(np.log1p(-occlusion)), np.float32(np.log(occlusion))
        return (np.maximum(seen, hidden) + np.log1p(np.exp(-abs(seen - hidden).clip(max=30)))).sum(0) - np.float32(
            np.log(2)
        )

    def total(self, occlusion: float, is_boxed: Any) -> Float[np.ndarray, "mirrors things segments"]:
        """A box says that the thing is there, whole and not mirrored."""
        stated = self.each_part.sum(0) + np.array([0, -np.inf])[:, None, None]
        return self.look + self.colour + self.proportion + np.where(is_boxed, stated, self.parts(occlusion))
