"""Describing a picture's segments. No taught thing changes any of this work."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from oneshot_jax.runtime import trees
from oneshot_jax.signals import Segments
from oneshot_zoo.common.grids import affinities, cell_means, covers, shares, unit

IMPOSSIBLE = -1e30
# The log prior that a segment is the thing that a picture was taken of. Chosen on the known things.
_SALIENCE = {
    "size": 0.2,
    "sides_cut": -0.8,
    "persistence": 0.5,
    "attention": 0.4,
    "closure": 0.55,
    "leak": -3.1,
    "look_blends": -2.1,
    "colour_blends": 2.0,
    "like_known_things": 37.0,
}
_SALIENCE_STRENGTH = 20.0  # It must tell against likelihood ratios that are far too confident.


class Traits[T](NamedTuple):
    """What the model describes of a segment. Each is a vector, and `parts` has one for each cell of the box."""

    look: T
    """The direction of its mean token."""
    colour: T
    """The square root of its histogram."""
    parts: T
    """The direction in which each cell differs from the others."""
    proportion: T
    """The logarithm of its width over its height."""


class Candidates(NamedTuple):
    """The most salient segments of each picture. A boxed picture has one, and the rest are padding."""

    traits: Traits[Float[np.ndarray, "pictures candidates ..."]]
    log_prior: Float[np.ndarray, "pictures candidates"]
    is_boxed: Bool[np.ndarray, " pictures"]


def mirror_order(parts: int) -> np.ndarray:
    return np.arange(parts).reshape(math.isqrt(parts), -1)[:, ::-1].ravel()


def _surrounds(members: Bool[np.ndarray, "segments side side"]) -> Bool[np.ndarray, "segments patches"]:
    wide = np.pad(members, [(0, 0), (1, 1), (1, 1)])
    touching = wide[:, :-2, 1:-1] | wide[:, 2:, 1:-1] | wide[:, 1:-1, :-2] | wide[:, 1:-1, 2:]
    return (touching & ~members).reshape(len(members), -1)


class Scene:
    """One picture's segments, without the padding."""

    def __init__(self, signals: Segments, cells: int):
        count = int(signals.members.any(1).sum())
        self.signals, self.side, self.box = signals, math.isqrt(len(signals.tokens)), signals.box[:count]
        self.tokens, self._colours = signals.tokens.astype(np.float32), shares(signals.colours)
        self._members = np.unpackbits(signals.members[:count], axis=-1, count=len(self.tokens)).astype(bool)
        self._weights, self._sides = shares(self._members), self.box[:, 2:] - self.box[:, :2]
        parts = cell_means(self.tokens.reshape(self.side, self.side, -1), self.box, cells)
        self.traits = Traits(
            unit(self._weights @ self.tokens),
            np.sqrt(self._weights @ self._colours),
            unit(parts - parts.mean(1, keepdims=True)),
            np.log(self._sides[:, :1] / self._sides[:, 1:]) + signals.stretch,
        )

    @cached_property
    def surroundings(self) -> tuple[dict[str, Float[np.ndarray, " segments"]], Float[np.ndarray, "segments bins"]]:
        """Measures of how much each segment is like a whole thing, and the colour of what touches it."""
        around, inside = (
            shares(_surrounds(self._members.reshape(-1, self.side, self.side))),
            covers(self.box, self.side),
        )
        rim, size = covers(self.box + np.array([-1, -1, 1, 1]), self.side) - inside, self._members.sum(1)
        colour, likeness = np.sqrt(around @ self._colours), np.exp(10 * self.traits.look @ self.tokens.T)
        form = {
            "size": np.log(size),
            "fill": size / self._sides.prod(1),
            "thinness": 1 / self._sides.min(1),
            "sides_cut": ((self.box <= 0) | (self.box >= self.side)).sum(1),
            "persistence": self.signals.persistence[: len(size)],
            "attention": np.log(self._weights @ shares(self.signals.attention) * size + 1e-6),
            # Whether the patches that are most like its own are in its box.
            "closure": -np.log(1.02 - np.vecdot(self._weights @ affinities(self.tokens, 0.1), inside)),
            # Whether it goes on just outside its box. The constants stand in where the box fills the picture.
            "leak": np.log((np.vecdot(likeness, rim) + math.exp(4)) / (rim.sum(1) + 1)) / 10,
            "look_blends": np.vecdot(self.traits.look, unit(around @ self.tokens)),
            "colour_blends": np.vecdot(self.traits.colour, colour),
        }
        return {name: own.astype(np.float32) for name, own in form.items()}, colour

    def candidates(self, count: int, known_look: np.ndarray) -> Candidates:
        """Without the axis of pictures. `known_look` is the mean of the known things'."""
        if self.signals.is_boxed:
            look, colour, parts, proportion = (own.mean(0, keepdims=True) for own in self.traits)
            traits: Any = Traits(unit(look), unit(colour), unit(parts), proportion)
            log_prior = np.zeros(1)
        else:
            form = self.surroundings[0] | {"like_known_things": (self.traits.look * known_look).sum(1)}
            salience: Any = _SALIENCE_STRENGTH * sum(weight * form[name] for name, weight in _SALIENCE.items())
            order = np.argsort(-salience, kind="stable")[:count]
            traits, log_prior = (
                trees.take(self.traits, order),
                salience[order] - np.logaddexp.reduce(salience[order]),
            )
        log_prior = np.pad(log_prior, (0, count - len(log_prior)), constant_values=IMPOSSIBLE)
        return Candidates(trees.padded(traits, count), log_prior.astype(np.float32), self.signals.is_boxed)
